//! Text to `sqlparser`'s tree.

use flow_core::Fallible;
use sqlparser::ast::{self, BinaryOperator};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::SqlError;
use crate::error::Fault;

/// A chain such as `a + b + c` makes a tree as deep as it is long, which `sqlparser` drops by recursion.
const MAX_OPERATORS: usize = 20_000;

pub(super) fn parse<T>(
    text: &str,
    nesting: usize,
    read: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Fallible<T> {
    let syntax = |reason: String| SqlError::Syntax {
        reason: reason
            .replace("Line: 1, Column:", "character")
            .replace("Expected:", "expected")
            .replace("found: EOF", "found its end")
            .replace("found:", "found"),
    };
    let mut tokens = Tokenizer::new(&GenericDialect, text)
        .tokenize_with_location()
        .map_err(|error| syntax(error.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let is_operand = |token: &&TokenWithSpan| {
        matches!(token.token, Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
    };
    if tokens.len() - tokens.iter().filter(is_operand).count() > MAX_OPERATORS {
        return Err(Fault::expected(
            "an expression of at most 20,000 names and operators",
            "a longer one; try IN",
        )
        .into());
    }
    join_list_types(&mut tokens);
    keep_needed_keywords(&mut tokens);
    if depth(&tokens) > nesting {
        return Err(Fault::TooDeep { what: "expression", limit: nesting }.into());
    }
    let mut parser =
        Parser::new(&GenericDialect).with_recursion_limit(2 * nesting + 8).with_tokens_with_locations(tokens);
    match read(&mut parser).and_then(|tree| parser.expect_token(&Token::EOF).map(|_| tree)) {
        Ok(tree) => Ok(tree),
        Err(ParserError::RecursionLimitExceeded) => {
            Err(Fault::TooDeep { what: "expression", limit: nesting }.into())
        }
        Err(ParserError::ParserError(reason) | ParserError::TokenizerError(reason)) => {
            Err(syntax(reason.replace("Expected: EOF", "expected its end")).into())
        }
    }
}

/// At its own limit inside a `NOT` or a `CASE`, `sqlparser` reads that word as a name and reports something else.
fn depth(tokens: &[TokenWithSpan]) -> usize {
    let (mut open, mut nots) = (0_usize, 0);
    let depths = tokens.iter().map(|token| {
        let keyword = if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword };
        open += usize::from(token.token == Token::LParen || keyword == Keyword::CASE);
        open = open.saturating_sub((token.token == Token::RParen || keyword == Keyword::END).into());
        nots = if keyword == Keyword::NOT { nots + 1 } else { 0 };
        open + nots
    });
    depths.max().unwrap_or(0)
}

/// Makes one word of `list<T>` after `AS`.
fn join_list_types(tokens: &mut Vec<TokenWithSpan>) {
    let mut index = 0;
    while index + 2 < tokens.len() {
        if [0, 1, 2].map(|ahead| tokens[index + ahead].to_string().to_lowercase()) == ["as", "list", "<"] {
            let len = tokens[index + 1..].iter().take_while(|token| token.token != Token::RParen).count();
            let name: String = tokens[index + 1..index + 1 + len].iter().map(ToString::to_string).collect();
            tokens.drain(index + 2..index + 1 + len);
            tokens[index + 1].token = Token::make_word(&name, None);
        }
        index += 1;
    }
}

/// SQL reserves hundreds of words, such as `user`, `end` and `position`, that make good names for columns.
fn keep_needed_keywords(tokens: &mut [TokenWithSpan]) {
    use Keyword::*;
    let mut previous = Token::EOF;
    for index in 0..tokens.len() {
        let next = tokens.get(index + 1).map_or(Token::EOF, |next| next.token.clone());
        let (after_operand, is_name) = match &previous {
            Token::Word(word) => {
                (matches!(word.keyword, NoKeyword | NULL | TRUE | FALSE | END), word.keyword == AS)
            }
            other => (
                matches!(other, Token::RParen | Token::Number(..) | Token::SingleQuotedString(_)),
                *other == Token::Period,
            ),
        };
        if let Token::Word(word) = &mut tokens[index].token {
            let is_needed = match word.keyword {
                _ if is_name || next == Token::Period => false,
                AND | OR | NOT | IS | NULL | TRUE | FALSE | IN | BETWEEN | LIKE | CASE | WHEN | THEN
                | ELSE | AS | DISTINCT | WHERE => true,
                CAST | TRY_CAST | SUBSTRING => next == Token::LParen,
                FROM => {
                    after_operand
                        || matches!(&previous, Token::Word(word) if word.keyword == DISTINCT)
                            && next != Token::RParen
                }
                END | FOR | FILTER | ESCAPE | OVER => after_operand,
                _ => false,
            };
            word.keyword = if is_needed { word.keyword } else { NoKeyword };
        }
        previous = tokens[index].token.clone();
    }
}

/// The operands of a chain of one operator, in order.
pub(super) fn operands<'a>(tree: &'a ast::Expr, operator: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let (mut found, mut unseen) = (Vec::new(), vec![tree]);
    while let Some(next) = unseen.pop() {
        match next {
            ast::Expr::BinaryOp { left, op, right } if op == operator => unseen.extend([&**right, left]),
            ast::Expr::Nested(inner) => unseen.push(inner),
            other => found.push(other),
        }
    }
    found
}

/// The parts of a condition that must all hold.
pub(crate) fn conjuncts(tree: &ast::Expr) -> Vec<&ast::Expr> {
    operands(tree, &BinaryOperator::And)
}
