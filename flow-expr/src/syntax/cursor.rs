//! Tokens, and a place among them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use flow_options::PlacedError;
use flow_options::engine::{Checked, Fault, Place};
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{self, Tokenizer, Whitespace};

use super::tree::Ident;
use crate::error::SqlError;
use crate::settings::{Dialect, Settings};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    /// A name between two of this character.
    Quoted(char),
    Number,
    Text,
    Hex,
    Symbol,
    End,
}

#[derive(Debug, Clone)]
pub struct Token {
    pub kind: TokenKind,
    /// Without quotes and escapes.
    pub text: String,
    pub at: Place,
    /// The inside of a `/*+ ... */` that comes before it.
    pub hint: Option<String>,
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            TokenKind::Quoted(quote) => write_quoted(f, &self.text, quote),
            TokenKind::Text => write_quoted(f, &self.text, '\''),
            TokenKind::Hex => write!(f, "X'{}'", self.text),
            TokenKind::End => f.write_str("its end"),
            _ => f.write_str(&self.text),
        }
    }
}

pub(super) fn write_quoted(f: &mut fmt::Formatter<'_>, text: &str, quote: char) -> fmt::Result {
    write!(f, "{quote}{}{quote}", text.replace(quote, &format!("{quote}{quote}")))
}

/// Words that end or join expressions. In a document, all others may be names.
const RESERVED: [&str; 17] = [
    "AND", "OR", "NOT", "IS", "NULL", "TRUE", "FALSE", "IN", "BETWEEN", "LIKE", "CASE", "WHEN", "THEN",
    "ELSE", "AS", "DISTINCT", "WHERE",
];

/// Those that also start or end the parts of a query.
const RESERVED_IN_SCRIPTS: [&str; 36] = [
    "SELECT",
    "FROM",
    "GROUP",
    "HAVING",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "FETCH",
    "UNION",
    "INTERSECT",
    "EXCEPT",
    "MINUS",
    "JOIN",
    "INNER",
    "LEFT",
    "RIGHT",
    "FULL",
    "CROSS",
    "NATURAL",
    "ON",
    "USING",
    "WINDOW",
    "QUALIFY",
    "END",
    "FOR",
    "WITH",
    "VALUES",
    "TABLE",
    "LATERAL",
    "MATCH_RECOGNIZE",
    "PARTITION",
    "OVER",
    "INSERT",
    "CREATE",
    "TABLESAMPLE",
    "OUTER",
];

/// A stretch of tokens that is being read. A clone is cheap, and goes on by itself.
#[derive(Clone)]
pub struct Parser {
    tokens: Arc<[Token]>,
    range: Range<usize>,
    end: Token,
    pub(super) dialect: Dialect,
    pub(super) nesting: usize,
    depth: usize,
}

impl Parser {
    /// In a script, tokens have their lines and columns. In a document they have none, since the text is part of a value.
    pub fn new(text: &str, settings: &Settings) -> Checked<Self> {
        let has_places = settings.dialect == Dialect::Flink;
        let place = |at: tokenizer::Location| match has_places {
            true => Place { line: at.line as usize, column: at.column as usize },
            false => Place { line: 0, column: at.column as usize },
        };
        let found = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
        let found = found.map_err(|error| syntax_error(place(error.location), error.message))?;
        let mut tokens = Vec::new();
        let mut hint = None;
        let mut end = Place { line: has_places.into(), column: 1 };
        for spanned in found {
            use tokenizer::Token as Found;
            let at = place(spanned.span.start);
            let (kind, text) = match spanned.token {
                Found::Whitespace(Whitespace::MultiLineComment(comment)) if comment.starts_with('+') => {
                    hint = Some(comment[1..].to_owned());
                    continue;
                }
                Found::Whitespace(_) | Found::EOF => continue,
                Found::Word(word) => {
                    (word.quote_style.map_or(TokenKind::Word, TokenKind::Quoted), word.value)
                }
                Found::Number(digits, false) => (TokenKind::Number, digits),
                Found::SingleQuotedString(text) | Found::UnicodeStringLiteral(text) => {
                    (TokenKind::Text, text)
                }
                Found::HexStringLiteral(digits) => (TokenKind::Hex, digits),
                Found::DoubleEq => (TokenKind::Symbol, "=".to_owned()),
                // It only ever closes two types.
                Found::ShiftRight => {
                    tokens.push(Token { kind: TokenKind::Symbol, text: ">".to_owned(), at, hint: None });
                    (TokenKind::Symbol, ">".to_owned())
                }
                other => (TokenKind::Symbol, other.to_string()),
            };
            end = place(spanned.span.end);
            tokens.push(Token { kind, text, at, hint: hint.take() });
        }
        let end = Token { kind: TokenKind::End, text: String::new(), at: end, hint };
        Ok(Self {
            range: 0..tokens.len(),
            tokens: tokens.into(),
            end,
            dialect: settings.dialect,
            nesting: settings.nesting,
            depth: 0,
        })
    }

    /// The tokens that are left.
    pub fn rest(&self) -> &[Token] {
        &self.tokens[self.range.clone()]
    }

    pub fn peek(&self) -> &Token {
        self.ahead(0)
    }

    pub fn ahead(&self, count: usize) -> &Token {
        self.rest().get(count).unwrap_or(&self.end)
    }

    pub fn at(&self) -> Place {
        self.peek().at
    }

    pub fn is_at_end(&self) -> bool {
        self.range.is_empty()
    }

    pub fn take(&mut self) -> Token {
        let token = self.peek().clone();
        self.range.next();
        token
    }

    /// Whether these words and symbols, which spaces separate, come next. Words may be in any case.
    pub fn sees(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(index, word)| {
            let token = self.ahead(index);
            matches!(token.kind, TokenKind::Word | TokenKind::Symbol) && token.text.eq_ignore_ascii_case(word)
        })
    }

    /// Takes them if they come next.
    pub fn eat(&mut self, words: &str) -> bool {
        let is_there = self.sees(words);
        self.range.start += if is_there { words.split(' ').count() } else { 0 };
        is_there
    }

    /// Takes the first of `choices` that comes next.
    pub fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|words| self.eat(words))
    }

    pub fn expect(&mut self, words: &str) -> Checked<()> {
        if self.eat(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    pub fn expect_end(&self) -> Checked<()> {
        if self.is_at_end() { Ok(()) } else { Err(self.expected("its end")) }
    }

    pub fn expected(&self, wanted: &str) -> PlacedError {
        let found = self.peek();
        let is_reserved =
            self.dialect == Dialect::Flink && wanted.contains("name") && self.is_at_reserved_word();
        let hint = if is_reserved { "; as a name, put it between backticks" } else { "" };
        syntax_error(found.at, format!("expected {wanted}, found {:.80}{hint}", found.to_string()))
    }

    /// An error for valid SQL that Flow does not run.
    pub fn unsupported(&self, what: impl ToString) -> PlacedError {
        self.at().fault(SqlError::Unsupported { sql: what.to_string(), within: "" })
    }

    pub fn is_at_reserved_word(&self) -> bool {
        let in_scripts = if self.dialect == Dialect::Flink { &RESERVED_IN_SCRIPTS[..] } else { &[] };
        RESERVED.iter().chain(in_scripts).any(|word| self.sees(word))
    }

    /// Whether a name comes next that is no reserved word.
    pub fn is_at_name(&self) -> bool {
        match self.peek().kind {
            TokenKind::Quoted(quote) => quote == '`' || self.dialect == Dialect::Document,
            kind => kind == TokenKind::Word && !self.is_at_reserved_word(),
        }
    }

    /// Any word, or a quoted name.
    pub fn name(&mut self) -> Checked<Ident> {
        match self.peek().kind {
            TokenKind::Word => Ok(Ident { value: self.take().text, quote: None }),
            TokenKind::Quoted(quote) if self.is_at_name() => {
                Ok(Ident { value: self.take().text, quote: Some(quote) })
            }
            _ => Err(self.expected("a name")),
        }
    }

    pub fn text(&mut self) -> Checked<String> {
        if self.peek().kind == TokenKind::Text {
            Ok(self.take().text)
        } else {
            Err(self.expected("text in single quotes"))
        }
    }

    pub fn count<N: std::str::FromStr>(&mut self) -> Checked<N> {
        let number = self.peek().text.parse().ok().filter(|_| self.peek().kind == TokenKind::Number);
        number.ok_or_else(|| self.expected("a whole number")).inspect(|_| drop(self.take()))
    }

    /// One or more, with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// What `inside` reads, between round brackets.
    pub fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.expect("(")?;
        let read = inside(self)?;
        self.expect(")").map(|()| read)
    }

    /// Passes over round brackets, and gives what is between them to be read later.
    pub fn set_aside(&mut self) -> Checked<Self> {
        self.expect("(")?;
        let start = self.range.start;
        let mut open = 0_usize;
        while open > 0 || !self.sees(")") {
            if self.is_at_end() {
                return Err(self.expected(")"));
            }
            open = open + usize::from(self.sees("(")) - usize::from(self.sees(")"));
            self.range.next();
        }
        let inside = Self {
            range: start..self.range.start,
            end: Token { kind: TokenKind::End, ..self.peek().clone() },
            ..self.clone()
        };
        self.range.next();
        Ok(inside)
    }

    /// The tokens that it has read since it was like `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self { range: earlier.range.start..self.range.start, ..self.clone() }
    }

    /// Runs a rule that may call itself, within the limit on nesting.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if self.depth > self.nesting {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let read = rule(self);
        self.depth -= 1;
        read
    }

    pub(super) fn too_deep(&self) -> PlacedError {
        match self.dialect {
            Dialect::Document => self.at().fault(Fault::TooDeep { what: "expression", limit: self.nesting }),
            Dialect::Flink => self
                .at()
                .fault(Fault::expected(format_args!("at most {} levels of nesting", self.nesting), "more")),
        }
    }
}

/// Writes the tokens that are left, with spaces that depend on them alone.
impl fmt::Display for Parser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_any = |token: &Token, symbols: &[&str]| {
            token.kind == TokenKind::Symbol && symbols.contains(&token.text.as_str())
        };
        let mut previous: Option<&Token> = None;
        for token in self.rest() {
            let is_joined = previous.is_none_or(|previous| {
                is_any(previous, &["(", "[", ".", "::"])
                    || is_any(token, &[")", "]", "[", ".", ",", "::"])
                    || (is_any(token, &["("]) && previous.kind == TokenKind::Word)
            });
            write!(f, "{}{token}", if is_joined { "" } else { " " })?;
            previous = Some(token);
        }
        Ok(())
    }
}

impl fmt::Debug for Parser {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn syntax_error(at: Place, reason: String) -> PlacedError {
    let reason = if at.line == 0 { format!("{reason} at character {}", at.column) } else { reason };
    at.fault(SqlError::Syntax { reason })
}
