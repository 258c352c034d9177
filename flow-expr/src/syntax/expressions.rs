//! The grammar of operators, literals and names.

use flow_options::engine::{Checked, Fault, Place};

use super::cursor::{Parser, TokenKind};
use super::tree::{Ast, CastStyle, SelectItem, Syntax};
use crate::settings::Dialect;

/// How tightly operators bind, from the loosest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Power {
    Any,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Sum,
    Product,
}

const INFIX: [(&str, Power); 14] = [
    ("OR", Power::Or),
    ("AND", Power::And),
    ("=", Power::Comparison),
    ("<>", Power::Comparison),
    ("<", Power::Comparison),
    ("<=", Power::Comparison),
    (">", Power::Comparison),
    (">=", Power::Comparison),
    ("+", Power::Sum),
    ("-", Power::Sum),
    ("*", Power::Product),
    ("/", Power::Product),
    ("%", Power::Product),
    ("||", Power::Product),
];

const TESTS: [&str; 10] = [
    "NULL",
    "TRUE",
    "FALSE",
    "UNKNOWN",
    "DISTINCT FROM",
    "JSON VALUE",
    "JSON OBJECT",
    "JSON ARRAY",
    "JSON SCALAR",
    "JSON",
];

const INTERVAL_UNITS: [&str; 8] = ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND"];

/// Each costs far more memory than its text does. A list of literals may be longer.
const MAX_OPERATORS: usize = 20_000;

impl Parser {
    /// Reads all that is left by `rule`.
    pub fn whole<T>(mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let is_counted = |token: &&super::Token| {
            !matches!(token.kind, TokenKind::Number | TokenKind::Text) && token.text != ","
        };
        if self.dialect == Dialect::Document && self.rest().iter().filter(is_counted).count() > MAX_OPERATORS
        {
            return Err(self.at().fault(Fault::expected(
                "an expression of at most 20,000 names and operators",
                "a longer one; try IN",
            )));
        }
        let read = rule(&mut self)?;
        self.expect_end().map(|()| read)
    }

    pub fn expression(&mut self) -> Checked<Ast> {
        self.tighter_than(Power::Any)
    }

    /// An expression or a `*`, and any name for it.
    pub fn select_item(&mut self) -> Checked<SelectItem> {
        let value = self.expression_or_star()?;
        let has_alias = !matches!(value.syntax, Syntax::Star(_)) && (self.eat("AS") || self.is_at_name());
        let alias = match self.peek().kind {
            TokenKind::Text if has_alias => Some(self.take().text),
            _ => has_alias.then(|| self.name()).transpose()?.map(|name| name.value),
        };
        Ok(SelectItem { value, alias })
    }

    pub(super) fn expression_or_star(&mut self) -> Checked<Ast> {
        let mut ahead = self.clone();
        let mut path = Vec::new();
        while ahead.ahead(1).text == "."
            && let Ok(name) = ahead.name()
        {
            ahead.take();
            path.push(name);
        }
        if !ahead.eat("*") {
            return self.expression();
        }
        let at = std::mem::replace(self, ahead).at();
        Ok(Ast::new(at, Syntax::Star(path), Vec::new()))
    }

    pub(super) fn node(&self, at: Place, syntax: Syntax, operands: Vec<Ast>) -> Checked<Ast> {
        Some(Ast::new(at, syntax, operands))
            .filter(|ast| ast.height <= self.nesting)
            .ok_or_else(|| self.too_deep())
    }

    /// An expression whose operators all bind more tightly than `floor`.
    pub(super) fn tighter_than(&mut self, floor: Power) -> Checked<Ast> {
        self.nested(|parser| {
            let mut left = parser.prefixed()?;
            while let Some(power) = parser.next_power().filter(|power| *power > floor) {
                left = parser.continued(left, power)?;
            }
            Ok(left)
        })
    }

    fn next_power(&self) -> Option<Power> {
        let is_test = |verb: &&str| self.sees(verb) || self.sees(&format!("NOT {verb}"));
        match INFIX.iter().find(|(operator, _)| self.sees(operator)) {
            Some((_, power)) => Some(*power),
            None if self.peek().kind != TokenKind::Word => None,
            None if self.sees("IS") => Some(Power::Is),
            None => {
                ["BETWEEN", "IN (", "LIKE", "SIMILAR TO"].iter().any(is_test).then_some(Power::Comparison)
            }
        }
    }

    fn continued(&mut self, left: Ast, power: Power) -> Checked<Ast> {
        let at = left.at;
        let mut operands = vec![left];
        if let Some(&(operator, _)) = INFIX.iter().find(|(operator, _)| self.sees(operator)) {
            // A long chain of these is one node, so that it does not count as nesting.
            while (operands.len() == 1 || ["AND", "OR", "||"].contains(&operator)) && self.eat(operator) {
                let may_quantify = power == Power::Comparison && self.dialect == Dialect::Flink;
                if may_quantify
                    && self.ahead(1).text == "("
                    && let Some(word) = self.eat_any(&["ANY", "SOME", "ALL"])
                {
                    operands.push(self.query()?);
                    return self.node(at, Syntax::Quantified { operator, is_all: word == "ALL" }, operands);
                }
                operands.push(self.tighter_than(power)?);
            }
            return self.node(at, Syntax::Infix(operator), operands);
        }
        let is_test = self.eat("IS");
        let negated = self.eat("NOT");
        let syntax = if is_test {
            let test = self
                .eat_any(&TESTS)
                .ok_or_else(|| self.expected("NULL, TRUE, FALSE, DISTINCT FROM or JSON"))?;
            operands.extend((test == "DISTINCT FROM").then(|| self.tighter_than(power)).transpose()?);
            Syntax::Is { test, negated }
        } else if self.eat("BETWEEN") {
            if self.dialect == Dialect::Flink && self.sees("SYMMETRIC") {
                return Err(self.unsupported("BETWEEN SYMMETRIC"));
            }
            operands.push(self.tighter_than(power)?);
            self.expect("AND")?;
            operands.push(self.tighter_than(power)?);
            Syntax::Between { negated }
        } else if self.eat("IN") {
            match self.is_at_query() {
                true => operands.push(self.query()?),
                false => operands.extend(self.bracketed(|parser| parser.list(Self::expression))?),
            }
            Syntax::In { negated }
        } else {
            let verb = self.eat_any(&["LIKE", "SIMILAR TO"]).ok_or_else(|| self.expected("LIKE"))?;
            operands.push(self.tighter_than(power)?);
            operands.extend(self.eat("ESCAPE").then(|| self.tighter_than(power)).transpose()?);
            Syntax::Like { verb, negated }
        };
        self.node(at, syntax, operands)
    }

    fn prefixed(&mut self) -> Checked<Ast> {
        let at = self.at();
        let Some(operator) = self.eat_any(&["NOT", "-", "+"]) else { return self.with_suffixes() };
        let operand = self.tighter_than(if operator == "NOT" { Power::Not } else { Power::Product })?;
        self.node(at, Syntax::Prefix(operator), vec![operand])
    }

    fn with_suffixes(&mut self) -> Checked<Ast> {
        let mut value = self.primary()?;
        while let Some(mark) = self.eat_any(&[".", "[", "::"]) {
            let at = value.at;
            let mut operands = vec![value];
            let syntax = match mark {
                "." => Syntax::Field(self.name()?),
                "::" => Syntax::Cast(CastStyle::Colons, self.type_name()?),
                _ => {
                    operands.push(self.expression()?);
                    self.expect("]").map(|()| Syntax::Subscript)?
                }
            };
            value = self.node(at, syntax, operands)?;
        }
        Ok(value)
    }

    /// Whether a query in brackets comes next.
    pub fn is_at_query(&self) -> bool {
        self.dialect == Dialect::Flink
            && ["( SELECT", "( WITH", "( VALUES"].iter().any(|start| self.sees(start))
    }

    fn query(&mut self) -> Checked<Ast> {
        Ok(Ast::new(self.at(), Syntax::Query(self.set_aside()?), Vec::new()))
    }

    fn primary(&mut self) -> Checked<Ast> {
        let at = self.at();
        let is_qualifier = self.ahead(1).kind == TokenKind::Symbol && self.ahead(1).text == ".";
        let kind = self.peek().kind;
        let syntax = match kind {
            TokenKind::Number => Syntax::Number(self.take().text),
            TokenKind::Text => Syntax::Text(self.take().text),
            TokenKind::Hex => Syntax::Hex(self.take().text),
            TokenKind::Word | TokenKind::Quoted(_) if is_qualifier => return self.path(),
            _ if self.is_at_query() => return self.query(),
            _ if self.sees("(") => {
                let items = self.bracketed(|parser| parser.list(Self::expression))?;
                return if items.len() == 1 {
                    self.node(at, Syntax::Brackets, items)
                } else {
                    Ok(Ast::call(at, "row", items))
                };
            }
            _ if self.eat("NULL") => Syntax::Null,
            _ if self.eat("TRUE") => Syntax::Boolean(true),
            _ if self.eat("FALSE") => Syntax::Boolean(false),
            _ if self.eat("CASE") => return self.case(at),
            _ if self.dialect == Dialect::Flink && self.eat("EXISTS") => {
                return Ok(Ast::new(at, Syntax::Exists, vec![self.query()?]));
            }
            _ if self.sees("INTERVAL")
                && matches!(self.ahead(1).kind, TokenKind::Text | TokenKind::Number) =>
            {
                self.interval()?
            }
            _ if self.sees("INTERVAL -") && self.ahead(2).kind == TokenKind::Text => self.interval()?,
            _ if let Some(call) = self.call_or_form()? => return Ok(call),
            _ if self.is_at_name() => return self.path(),
            _ => return Err(self.expected("a value or a name")),
        };
        Ok(Ast::new(at, syntax, Vec::new()))
    }

    fn path(&mut self) -> Checked<Ast> {
        let at = self.at();
        let mut parts = vec![self.name()?];
        while self.eat(".") {
            parts.push(self.name()?);
        }
        if parts.len() > self.nesting {
            Err(self.too_deep())
        } else {
            Ok(Ast::new(at, Syntax::Name(parts), Vec::new()))
        }
    }

    fn case(&mut self, at: Place) -> Checked<Ast> {
        let has_value = !self.sees("WHEN");
        let mut operands = Vec::from_iter(has_value.then(|| self.expression()).transpose()?);
        self.expect("WHEN")?;
        loop {
            let whens = if has_value { self.list(Self::expression)? } else { vec![self.expression()?] };
            self.expect("THEN")?;
            let then = self.expression()?;
            // Each value gets a copy of the result, so nested lists would multiply.
            if whens.len() > 1 && then.has(&|part| matches!(part.syntax, Syntax::Case { .. })) {
                return Err(self.unsupported("a CASE after a WHEN with several values"));
            }
            operands.extend(whens.into_iter().flat_map(|when| [when, then.clone()]));
            if !self.eat("WHEN") {
                break;
            }
        }
        let has_else = self.eat("ELSE");
        operands.extend(has_else.then(|| self.expression()).transpose()?);
        self.expect("END")?;
        self.node(at, Syntax::Case { has_value, has_else }, operands)
    }

    fn interval(&mut self) -> Checked<Syntax> {
        self.take();
        let sign = if self.eat("-") { "-" } else { "" };
        let text = format!("{sign}{}", self.take().text);
        let mut units = vec![self.interval_unit()?];
        units.extend(self.eat("TO").then(|| self.interval_unit()).transpose()?);
        Ok(Syntax::Interval(text, units))
    }

    /// How many digits a unit has makes no difference here.
    pub(super) fn interval_unit(&mut self) -> Checked<&'static str> {
        let unit = INTERVAL_UNITS.into_iter().find(|unit| self.eat(unit) || self.eat(&format!("{unit}S")));
        let unit =
            unit.ok_or_else(|| self.expected("a unit from YEAR to SECOND, as in INTERVAL '5' MINUTE"))?;
        if self.sees("(") {
            self.bracketed(|parser| parser.list(Self::count::<u8>))?;
        }
        Ok(unit)
    }
}
