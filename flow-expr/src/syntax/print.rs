//! A tree as text. Checkpoints hold this text, and columns are named by it, so it must never change.

use std::fmt::{self, Display, Formatter};

use super::cursor::write_quoted;
use super::tree::{Ast, CallSyntax, CastStyle, Ident, Syntax};

impl Display for Ident {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.quote {
            Some(quote) => write_quoted(f, &self.value, quote),
            None => f.write_str(&self.value),
        }
    }
}

struct Joined<'a, T>(&'a [T], &'a str);

impl<T: Display> Display for Joined<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut items = self.0.iter().enumerate();
        items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { self.1 }))
    }
}

impl Display for Ast {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let not = |negated: &bool| if *negated { "NOT " } else { "" };
        let of = &self.operands[..];
        match &self.syntax {
            Syntax::Name(parts) => Joined(parts, ".").fmt(f),
            Syntax::Star(parts) => {
                write!(f, "{}{}*", Joined(parts, "."), if parts.is_empty() { "" } else { "." })
            }
            Syntax::Null => f.write_str("NULL"),
            Syntax::Boolean(flag) => write!(f, "{flag}"),
            Syntax::Number(text) | Syntax::Form(text) => f.write_str(text),
            Syntax::Text(text) => write_quoted(f, text, '\''),
            Syntax::Hex(digits) => write!(f, "X'{digits}'"),
            Syntax::Interval(text, units) => write!(f, "INTERVAL '{text}' {}", units.join(" TO ")),
            Syntax::Brackets => write!(f, "({})", of[0]),
            Syntax::Prefix("NOT") => write!(f, "NOT {}", of[0]),
            Syntax::Prefix(sign) => write!(f, "{sign}{}", of[0]),
            Syntax::Infix(operator) => Joined(of, &format!(" {operator} ")).fmt(f),
            Syntax::Is { test, negated } => {
                write!(f, "{} IS {}{test}", of[0], not(negated))?;
                of[1..].iter().try_for_each(|other| write!(f, " {other}"))
            }
            Syntax::Between { negated } => {
                write!(f, "{} {}BETWEEN {} AND {}", of[0], not(negated), of[1], of[2])
            }
            Syntax::In { negated } if matches!(of[1].syntax, Syntax::Query(_)) => {
                write!(f, "{} {}IN {}", of[0], not(negated), of[1])
            }
            Syntax::In { negated } => write!(f, "{} {}IN ({})", of[0], not(negated), Joined(&of[1..], ", ")),
            Syntax::Like { verb, negated } => {
                write!(f, "{} {}{verb} {}", of[0], not(negated), Joined(&of[1..], " ESCAPE "))
            }
            Syntax::Case { has_value, has_else } => write_case(f, of, *has_value, *has_else),
            Syntax::Cast(CastStyle::Cast, to) => write!(f, "CAST({} AS {})", of[0], to.written),
            Syntax::Cast(CastStyle::TryCast, to) => write!(f, "TRY_CAST({} AS {})", of[0], to.written),
            Syntax::Cast(CastStyle::Colons, to) => write!(f, "{}::{}", of[0], to.written),
            Syntax::Field(field) => write!(f, "{}.{field}", of[0]),
            Syntax::Subscript => write!(f, "{}[{}]", of[0], of[1]),
            Syntax::Call(call) => write_call(f, call, of),
            Syntax::Query(query) => write!(f, "({query})"),
            Syntax::Quantified { operator, is_all } => {
                write!(f, "{} {operator} {} {}", of[0], if *is_all { "ALL" } else { "ANY" }, of[1])
            }
            Syntax::Exists => write!(f, "EXISTS {}", of[0]),
        }
    }
}

fn write_case(f: &mut Formatter<'_>, operands: &[Ast], has_value: bool, has_else: bool) -> fmt::Result {
    f.write_str("CASE")?;
    let (value, rest) = operands.split_at(has_value.into());
    let (arms, otherwise) = rest.split_at(rest.len() - usize::from(has_else));
    value.iter().try_for_each(|value| write!(f, " {value}"))?;
    arms.as_chunks().0.iter().try_for_each(|[when, then]| write!(f, " WHEN {when} THEN {then}"))?;
    otherwise.iter().try_for_each(|otherwise| write!(f, " ELSE {otherwise}"))?;
    f.write_str(" END")
}

fn write_call(f: &mut Formatter<'_>, call: &CallSyntax, operands: &[Ast]) -> fmt::Result {
    let (arguments, filter) = operands.split_at(operands.len() - usize::from(call.has_filter));
    write!(
        f,
        "{}({}{})",
        call.name,
        if call.is_distinct { "DISTINCT " } else { "" },
        Joined(arguments, ", ")
    )?;
    f.write_str(if call.ignores_nulls { " IGNORE NULLS" } else { "" })?;
    filter.iter().try_for_each(|condition| write!(f, " FILTER (WHERE {condition})"))?;
    call.over.iter().try_for_each(|window| write!(f, " OVER ({window})"))
}
