//! The grammar of statements and queries. That of expressions and types is in `flow-expr`.

mod from;
mod pattern;
mod query;
mod statement;
mod table;

use flow_core::Fallible;
use flow_expr::engine::{Dialect, Parser, Settings};
use flow_options::engine::{Checked, Place};
pub(crate) use from::{From, Item, JoinCondition, Joined, Source, WindowCall};
pub(crate) use pattern::{PatternSyntax, Variable};
pub(crate) use query::{
    Body, GroupBy, Order, OverSyntax, Query, Select, SetOperator, Start, items_of, over, query,
};
pub(crate) use statement::{Action, Insert, Statement, statements};
pub(crate) use table::{ColumnSyntax, CreateTable, Like, Origin, Setting};

#[derive(Debug, Clone)]
pub(crate) struct Name {
    pub(crate) at: Place,
    pub(crate) value: String,
}

pub(crate) fn parser(text: &str) -> Fallible<Parser> {
    crate::limits::BYTES.check(text.len(), Place::default())?;
    Ok(Parser::new(text.trim_start_matches('\u{feff}'), &Settings::new(Dialect::Flink))?)
}

fn name(parser: &mut Parser) -> Checked<Name> {
    if !parser.is_at_name() {
        return Err(parser.expected("a name"));
    }
    Ok(Name { at: parser.at(), value: parser.name()?.value })
}

fn names(parser: &mut Parser) -> Checked<Vec<Name>> {
    parser.bracketed(|parser| parser.list(name))
}

/// Names in brackets, if those come next.
fn optional_names(parser: &mut Parser) -> Checked<Vec<Name>> {
    if parser.sees("(") && !starts_query(parser) { names(parser) } else { Ok(Vec::new()) }
}

/// The name of a table, a view or a function, after any catalog and database.
fn qualified_name(parser: &mut Parser) -> Checked<Name> {
    let mut parts = vec![name(parser)?];
    while parts.len() < 3 && parser.eat(".") {
        parts.push(name(parser)?);
    }
    let own = parts.remove(parts.len() - 1);
    match parts
        .iter()
        .rev()
        .zip(["default_database", "default_catalog"])
        .find(|(part, only)| part.value != *only)
    {
        Some((other, only)) => {
            Err(other.at.fault(crate::error::unknown(other.at, "catalog or database", &other.value, [only])))
        }
        None => Ok(own),
    }
}

/// Whether a query comes next, inside any brackets.
fn starts_query(parser: &Parser) -> bool {
    let mut ahead = parser.clone();
    while ahead.eat("(") {}
    ["SELECT", "WITH", "VALUES"].iter().any(|word| ahead.sees(word))
}

/// The pairs of the hint `wanted`, if it stands before the next token. Other hints only tune Flink.
fn hint(parser: &Parser, wanted: &str) -> Checked<Vec<Setting>> {
    let (at, Some(text)) = (parser.at(), &parser.peek().hint) else { return Ok(Vec::new()) };
    let read = || {
        let mut inside = Parser::new(text, &Settings::new(Dialect::Flink))?;
        let mut pairs = Vec::new();
        while !inside.is_at_end() {
            if inside.eat(wanted) { pairs.extend(table::settings(&mut inside)?) } else { drop(inside.take()) }
        }
        Checked::Ok(pairs)
    };
    // Places inside the hint count from its own start.
    let pairs = read().map_err(|fault| at.fault(flow_options::PlacedError::unplaced(fault.into())))?;
    Ok(pairs.into_iter().map(|pair| Setting { at, ..pair }).collect())
}
