//! The grammar of calls, and of the forms that have words between their arguments.
//!
//! A form becomes a plain call here, so that nothing later needs to know of it. A word that makes a choice becomes text.

use flow_options::engine::{Checked, Place};

use super::cursor::{Parser, TokenKind};
use super::expressions::Power;
use super::tree::{Ast, CallSyntax, CastStyle, Syntax};
use crate::settings::Dialect;

fn text(at: Place, text: &str) -> Ast {
    Ast::new(at, Syntax::Text(text.to_owned()), Vec::new())
}

fn null(at: Place) -> Ast {
    Ast::new(at, Syntax::Null, Vec::new())
}

/// The function that a form stands for, and its arguments.
type Plain = (&'static str, Vec<Ast>);

impl Parser {
    /// None if what comes next is no call.
    pub(super) fn call_or_form(&mut self) -> Checked<Option<Ast>> {
        let start = self.clone();
        let at = self.at();
        let word =
            if self.peek().kind == TokenKind::Word { self.peek().text.to_lowercase() } else { String::new() };
        let plain = match (word.as_str(), self.ahead(1)) {
            ("date" | "time" | "timestamp" | "datetime" | "decimal", next)
                if next.kind == TokenKind::Text =>
            {
                self.take();
                Ast::call(at, "$literal", vec![text(at, &word), text(at, &self.text()?)])
            }
            ("array" | "map", next) if next.text == "[" => {
                self.take();
                self.take();
                let items = if self.sees("]") { Vec::new() } else { self.list(Self::expression)? };
                self.expect("]").map(|()| Ast::call(at, &word, items))?
            }
            (_, next) if next.kind != TokenKind::Symbol || next.text != "(" => return Ok(None),
            _ if !self.is_at_name() && !["left", "right"].contains(&word.as_str()) => return Ok(None),
            ("cast" | "try_cast", _) => {
                return self
                    .cast(if word == "cast" { CastStyle::Cast } else { CastStyle::TryCast })
                    .map(Some);
            }
            ("substring", _) => return self.substring().map(Some),
            _ => {
                let name = self.name()?;
                self.expect("(")?;
                let mut call = CallSyntax {
                    name,
                    is_distinct: false,
                    has_filter: false,
                    ignores_nulls: false,
                    over: None,
                };
                let (plain_name, mut operands) = self.arguments(&word, &mut call)?;
                self.expect(")")?;
                self.after_arguments(&mut call, &mut operands)?;
                if plain_name.is_empty() {
                    return self.node(at, Syntax::Call(call), operands).map(Some);
                }
                plain_name.clone_into(&mut call.name.value);
                self.node(at, Syntax::Call(call), operands)?
            }
        };
        self.node(at, Syntax::Form(self.since(&start).to_string()), vec![plain]).map(Some)
    }

    fn after_arguments(&mut self, call: &mut CallSyntax, operands: &mut Vec<Ast>) -> Checked<()> {
        call.ignores_nulls |= self.eat_any(&["IGNORE NULLS", "RESPECT NULLS"]) == Some("IGNORE NULLS");
        if self.sees("WITHIN GROUP") {
            return Err(self.unsupported("WITHIN GROUP"));
        }
        if self.eat("FILTER ( WHERE") {
            call.has_filter = true;
            operands.push(self.expression()?);
            self.expect(")")?;
        }
        if self.sees("OVER (") {
            self.take();
            call.over = Some(self.set_aside()?);
        } else if self.dialect == Dialect::Flink && self.eat("OVER") {
            let start = self.clone();
            self.name()?;
            call.over = Some(self.since(&start));
        }
        Ok(())
    }

    /// The name is empty unless it is a form.
    fn arguments(&mut self, word: &str, call: &mut CallSyntax) -> Checked<Plain> {
        let at = self.at();
        match word {
            "trim" => return self.trim(),
            "json_object" | "json_objectagg" => return self.json_object(word == "json_object"),
            "json_array" => return self.json_array(),
            "extract" | "timestampadd" | "timestampdiff" if self.peek().kind == TokenKind::Word => {
                let unit = text(at, &self.take().text);
                self.expect(if word == "extract" { "FROM" } else { "," })?;
                let name = ["extract", "timestampadd", "timestampdiff"]
                    .into_iter()
                    .find(|name| *name == word)
                    .unwrap_or_default();
                return Ok((name, [unit].into_iter().chain(self.list(Self::expression)?).collect()));
            }
            "position" => {
                let mut arguments = vec![self.tighter_than(Power::Comparison)?];
                for words in [&["IN", ","][..], &["FROM", ","]] {
                    arguments.extend(self.eat_any(words).map(|_| self.expression()).transpose()?);
                }
                return Ok(("locate", arguments));
            }
            _ => {}
        }
        call.is_distinct = self.eat("DISTINCT");
        if self.dialect == Dialect::Flink {
            self.eat("ALL");
        }
        let mut arguments = if self.sees(")") { Vec::new() } else { self.list(Self::expression_or_star)? };
        call.ignores_nulls = self.eat_any(&["IGNORE NULLS", "RESPECT NULLS"]) == Some("IGNORE NULLS");
        let name = match word {
            _ if self.sees(")") => "",
            "floor" | "ceil" | "ceiling" if self.eat("TO") => {
                arguments.push(text(at, &self.name()?.value));
                if word == "floor" { "floor" } else { "ceil" }
            }
            "overlay" => {
                for word in ["PLACING", "FROM", "FOR"] {
                    arguments.extend(self.eat(word).then(|| self.expression()).transpose()?);
                }
                "overlay"
            }
            "json_value" => self.json_value_clauses(&mut arguments).map(|()| "$json_value")?,
            "json_query" => self.json_query_clauses(&mut arguments).map(|()| "$json_query")?,
            "json_exists" if let Some(choice) = self.eat_any(&["TRUE", "FALSE", "UNKNOWN", "ERROR"]) => {
                self.expect("ON ERROR")?;
                arguments.push(text(at, choice));
                "$json_exists"
            }
            _ => "",
        };
        Ok((name, arguments))
    }

    fn cast(&mut self, style: CastStyle) -> Checked<Ast> {
        let at = self.take().at;
        self.bracketed(|parser| {
            let value = parser.expression()?;
            parser.expect("AS")?;
            let to = parser.type_name()?;
            parser.node(at, Syntax::Cast(style, to), vec![value])
        })
    }

    fn substring(&mut self) -> Checked<Ast> {
        let at = self.take().at;
        self.bracketed(|parser| {
            let mut arguments = vec![parser.expression()?];
            let mut written = format!("SUBSTRING({}", arguments[0]);
            let has_commas = parser.sees(",");
            for word in ["FROM", "FOR"] {
                if parser.eat_any(&[word, ","]).is_some() {
                    let argument = parser.expression()?;
                    written +=
                        &if has_commas { format!(", {argument}") } else { format!(" {word} {argument}") };
                    arguments.push(argument);
                }
            }
            parser.node(at, Syntax::Form(written + ")"), vec![Ast::call(at, "substring", arguments)])
        })
    }

    fn trim(&mut self) -> Checked<Plain> {
        // In a document, these words may be columns.
        let is_side = self.ahead(1).kind != TokenKind::Symbol;
        let side = if is_side { self.eat_any(&["BOTH", "LEADING", "TRAILING"]) } else { None };
        let first = if side.is_some() && self.sees("FROM") { None } else { Some(self.expression()?) };
        let name = match side {
            Some("LEADING") => "ltrim",
            Some("TRAILING") => "rtrim",
            None if !self.sees("FROM") => return Ok(("", Vec::from_iter(first))),
            _ => "btrim",
        };
        let value = self.eat("FROM").then(|| self.expression()).transpose()?;
        Ok((name, value.into_iter().chain(first).collect()))
    }

    /// Whether nulls are kept, if a clause says so.
    fn on_null(&mut self) -> Option<bool> {
        self.eat_any(&["NULL ON NULL", "ABSENT ON NULL"]).map(|clause| clause.starts_with("NULL"))
    }

    fn json_object(&mut self, is_scalar: bool) -> Checked<Plain> {
        let pair = |parser: &mut Self| {
            if parser.ahead(1).kind != TokenKind::Symbol && !parser.sees("KEY VALUE") {
                parser.eat("KEY");
            }
            let key = parser.expression()?;
            parser.eat_any(&["VALUE", ":", ","]).ok_or_else(|| parser.expected("VALUE"))?;
            Ok([key, parser.expression()?])
        };
        let is_empty = self.sees(")") || self.sees("NULL ON") || self.sees("ABSENT ON");
        let pairs = if is_empty { Vec::new() } else { self.list(pair)? };
        let name = match (is_scalar, self.on_null().unwrap_or(true)) {
            (true, true) => "json_object",
            (true, false) => "$json_object_without_nulls",
            (false, true) => "json_objectagg",
            (false, false) => "$json_objectagg_without_nulls",
        };
        Ok((name, pairs.into_flattened()))
    }

    fn json_array(&mut self) -> Checked<Plain> {
        let is_empty = self.sees(")") || self.sees("NULL ON") || self.sees("ABSENT ON");
        let items = if is_empty { Vec::new() } else { self.list(Self::expression)? };
        Ok((if self.on_null() == Some(true) { "$json_array_with_nulls" } else { "json_array" }, items))
    }

    /// Adds a null of the type to return, and for each of `EMPTY` and `ERROR` whether to fail and else what to give.
    fn json_value_clauses(&mut self, arguments: &mut Vec<Ast>) -> Checked<()> {
        let at = self.at();
        let returning = self.eat("RETURNING").then(|| self.type_name()).transpose()?;
        arguments.push(
            returning.map_or(null(at), |to| Ast::new(at, Syntax::Cast(CastStyle::Cast, to), vec![null(at)])),
        );
        let choice = |word: &str, value| [text(at, word), value];
        let mut choices = [choice("DEFAULT", null(at)), choice("DEFAULT", null(at))];
        while let Some(word) = self.eat_any(&["NULL", "ERROR", "DEFAULT"]) {
            let value = if word == "DEFAULT" { self.expression()? } else { null(at) };
            choices[self.empty_or_error()?] = choice(word, value);
        }
        arguments.extend(choices.into_iter().flatten());
        Ok(())
    }

    /// Adds the wrapper, and what to do for each of `EMPTY` and `ERROR`.
    fn json_query_clauses(&mut self, arguments: &mut Vec<Ast>) -> Checked<()> {
        let at = self.at();
        if self.eat("RETURNING") && self.type_name()?.kind != flow_core::Type::String {
            return Err(self.unsupported("JSON_QUERY ... RETURNING an array"));
        }
        let wrapper = self.eat_any(&["WITHOUT", "WITH CONDITIONAL", "WITH UNCONDITIONAL", "WITH"]);
        if wrapper.is_some() {
            self.eat("ARRAY");
            self.expect("WRAPPER")?;
        }
        let mut choices = ["NULL"; 2];
        while let Some(word) = self.eat_any(&["NULL", "ERROR", "EMPTY ARRAY", "EMPTY OBJECT"]) {
            choices[self.empty_or_error()?] = word;
        }
        arguments.extend([wrapper.unwrap_or("WITHOUT"), choices[0], choices[1]].map(|word| text(at, word)));
        Ok(())
    }

    fn empty_or_error(&mut self) -> Checked<usize> {
        let when =
            self.eat_any(&["ON EMPTY", "ON ERROR"]).ok_or_else(|| self.expected("ON EMPTY or ON ERROR"))?;
        Ok(usize::from(when == "ON ERROR"))
    }
}
