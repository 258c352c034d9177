//! Queries, and the parts of a `SELECT`.

use std::sync::Arc;

use flow_expr::engine::{Ast, Parser, SelectItem, Syntax};
use flow_options::engine::{Checked, Place};

use super::{From, Name, Setting, from, hint, name, optional_names};
use crate::limits::GROUPING_SETS;

pub(crate) struct Query {
    pub(crate) at: Place,
    pub(crate) with: Vec<(Name, Vec<Name>, Arc<Self>)>,
    pub(crate) body: Body,
    pub(crate) order: Vec<Order>,
    pub(crate) limit: Option<u64>,
    pub(crate) offset: u64,
}

pub(crate) enum Body {
    Select(Box<Select>),
    Values(Place, Vec<Vec<Ast>>),
    Query(Box<Query>),
    /// Set operations, from left to right. A list and no tree, so that a long chain is not deep.
    Chain(Box<Self>, Vec<(SetOperator, Self)>),
}

#[derive(Clone, Copy)]
pub(crate) struct SetOperator {
    pub(crate) at: Place,
    /// `UNION`, `INTERSECT` or `EXCEPT`.
    pub(crate) word: &'static str,
    pub(crate) is_all: bool,
}

pub(crate) struct Select {
    pub(crate) at: Place,
    /// The hint `STATE_TTL`.
    pub(crate) ttls: Vec<Setting>,
    pub(crate) is_distinct: bool,
    pub(crate) items: Vec<SelectItem>,
    pub(crate) from: Option<From>,
    pub(crate) filter: Option<Ast>,
    pub(crate) group_by: Option<GroupBy>,
    pub(crate) having: Option<Ast>,
    pub(crate) windows: Vec<(Name, Parser)>,
    pub(crate) qualify: Option<Ast>,
}

#[derive(Default)]
pub(crate) struct GroupBy {
    pub(crate) keys: Vec<Ast>,
    /// Each has places in `keys`. A plain list of keys is one set.
    pub(crate) sets: Vec<Vec<usize>>,
}

pub(crate) struct Order {
    pub(crate) value: Ast,
    pub(crate) is_descending: bool,
    pub(crate) nulls_first: bool,
}

/// What follows `OVER`.
#[derive(Default)]
pub(crate) struct OverSyntax {
    /// The named window that it adds to.
    pub(crate) base: Option<Name>,
    pub(crate) partition: Vec<Ast>,
    pub(crate) order: Vec<Order>,
    pub(crate) frame: Option<Start>,
}

/// How far back a frame reaches. None is without bound.
pub(crate) enum Start {
    Rows(Option<u64>),
    Range(Option<Ast>),
}

pub(crate) fn query(parser: &mut Parser) -> Checked<Query> {
    parser.nested(|parser| {
        let at = parser.at();
        if parser.sees("WITH RECURSIVE") {
            return Err(parser.unsupported("WITH RECURSIVE"));
        }
        let named = |parser: &mut Parser| {
            let (name, columns) = (name(parser)?, optional_names(parser)?);
            parser.expect("AS")?;
            Ok((name, columns, Arc::new(parser.bracketed(query)?)))
        };
        let with = if parser.eat("WITH") { parser.list(named)? } else { Vec::new() };
        let body =
            chain(parser, &["UNION", "EXCEPT", "MINUS"], |parser| chain(parser, &["INTERSECT"], term))?;
        let order = order_by(parser)?;
        let mut limit = parser.eat("LIMIT").then(|| parser.count()).transpose()?;
        let offset = parser.eat("OFFSET").then(|| parser.count()).transpose()?.unwrap_or(0);
        parser.eat_any(&["ROWS", "ROW"]);
        if parser.eat_any(&["FETCH FIRST", "FETCH NEXT"]).is_some() {
            limit = Some(parser.count()?);
            parser.eat_any(&["ROWS ONLY", "ROW ONLY"]).ok_or_else(|| parser.expected("ROWS ONLY"))?;
        }
        Ok(Query { at, with, body, order, limit, offset })
    })
}

fn chain(
    parser: &mut Parser,
    words: &[&'static str],
    operand: fn(&mut Parser) -> Checked<Body>,
) -> Checked<Body> {
    let (first, mut others) = (operand(parser)?, Vec::new());
    while let (at, Some(word)) = (parser.at(), parser.eat_any(words)) {
        let is_all = parser.eat_any(&["ALL", "DISTINCT"]) == Some("ALL");
        others.push((
            SetOperator { at, word: if word == "MINUS" { "EXCEPT" } else { word }, is_all },
            operand(parser)?,
        ));
    }
    Ok(if others.is_empty() { first } else { Body::Chain(Box::new(first), others) })
}

fn term(parser: &mut Parser) -> Checked<Body> {
    let at = parser.at();
    if parser.sees("(") {
        return Ok(Body::Query(Box::new(parser.bracketed(query)?)));
    }
    if parser.eat("VALUES") {
        return Ok(Body::Values(at, parser.list(|parser| parser.expression().map(items_of))?));
    }
    parser.expect("SELECT")?;
    let ttls = hint(parser, "STATE_TTL")?;
    let is_distinct = parser.eat_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
    let items = parser.list(Parser::select_item)?;
    let after = |parser: &mut Parser, word| parser.eat(word).then(|| parser.expression()).transpose();
    let window =
        |parser: &mut Parser| Ok((name(parser)?, parser.expect("AS").and_then(|()| parser.set_aside())?));
    Ok(Body::Select(Box::new(Select {
        at,
        ttls,
        is_distinct,
        items,
        from: parser.eat("FROM").then(|| from::from(parser)).transpose()?,
        filter: after(parser, "WHERE")?,
        group_by: parser.eat("GROUP BY").then(|| group_by(parser)).transpose()?,
        having: after(parser, "HAVING")?,
        windows: if parser.eat("WINDOW") { parser.list(window)? } else { Vec::new() },
        qualify: after(parser, "QUALIFY")?,
    })))
}

/// Those of `(a, b)` or `ROW(a, b)`, or else the one expression.
pub(crate) fn items_of(tree: Ast) -> Vec<Ast> {
    if matches!(tree.syntax, Syntax::Call(_)) && tree.called().as_deref() == Some("row") {
        tree.operands
    } else {
        vec![tree]
    }
}

fn group_by(parser: &mut Parser) -> Checked<GroupBy> {
    let (at, mut keys) = (parser.at(), Vec::new());
    let factors = parser.list(|parser| grouping(parser, &mut keys))?;
    Ok(GroupBy { keys, sets: product(factors, at)? })
}

type Sets = Vec<Vec<usize>>;

fn product(factors: Vec<Sets>, at: Place) -> Checked<Sets> {
    factors.into_iter().try_fold(vec![Vec::new()], |so_far: Sets, factor| {
        GROUPING_SETS.check(so_far.len() * factor.len(), at).map_err(|fault| at.fault(fault))?;
        Ok(so_far.iter().flat_map(|set| factor.iter().map(move |more| [&set[..], more].concat())).collect())
    })
}

fn grouping(parser: &mut Parser, keys: &mut Vec<Ast>) -> Checked<Sets> {
    let at = parser.at();
    if parser.eat("GROUPING SETS") {
        return Ok(parser
            .nested(|parser| parser.bracketed(|parser| parser.list(|parser| grouping(parser, keys))))?
            .concat());
    }
    let Some(word) = parser.eat_any(&["ROLLUP (", "CUBE ("]) else { return Ok(vec![set(parser, keys)?]) };
    let parts = parser.list(|parser| set(parser, keys))?;
    parser.expect(")")?;
    match word {
        "ROLLUP (" => Ok((0..=parts.len()).rev().map(|count| parts[..count].concat()).collect()),
        _ => product(parts.into_iter().map(|part| vec![part, Vec::new()]).collect(), at),
    }
}

fn set(parser: &mut Parser, keys: &mut Vec<Ast>) -> Checked<Vec<usize>> {
    let (at, first) = (parser.at(), keys.len());
    if !parser.eat("( )") {
        let is_list = parser.sees("(");
        keys.extend(parser.expression().map(|tree| if is_list { items_of(tree) } else { vec![tree] })?);
    }
    crate::limits::WIDTH.check(keys.len(), at).map_err(|fault| at.fault(fault))?;
    Ok((first..keys.len()).collect())
}

pub(super) fn order_by(parser: &mut Parser) -> Checked<Vec<Order>> {
    let order = |parser: &mut Parser| {
        let (value, is_descending) = (parser.expression()?, parser.eat_any(&["ASC", "DESC"]) == Some("DESC"));
        let nulls_first = parser
            .eat_any(&["NULLS FIRST", "NULLS LAST"])
            .map_or(!is_descending, |words| words == "NULLS FIRST");
        Ok(Order { value, is_descending, nulls_first })
    };
    if parser.eat("ORDER BY") { parser.list(order) } else { Ok(Vec::new()) }
}

pub(super) fn partition_by(parser: &mut Parser) -> Checked<Vec<Ast>> {
    if parser.eat("PARTITION BY") {
        Ok(parser.list(|parser| parser.expression().map(items_of))?.concat())
    } else {
        Ok(Vec::new())
    }
}

pub(crate) fn over(parser: &mut Parser) -> Checked<OverSyntax> {
    let has_base = parser.is_at_name() && !parser.sees("ROWS") && !parser.sees("RANGE");
    let base = has_base.then(|| name(parser)).transpose()?;
    let (partition, order) = (partition_by(parser)?, order_by(parser)?);
    let frame = parser.eat_any(&["ROWS", "RANGE"]).map(|unit| frame(parser, unit)).transpose()?;
    Ok(OverSyntax { base, partition, order, frame })
}

fn frame(parser: &mut Parser, unit: &str) -> Checked<Start> {
    let (at, has_end) = (parser.at(), parser.eat("BETWEEN"));
    let start = match (unit, parser.eat_any(&["UNBOUNDED PRECEDING", "CURRENT ROW"])) {
        ("ROWS", Some("CURRENT ROW")) => Start::Rows(Some(0)),
        ("ROWS", Some(_)) => Start::Rows(None),
        (_, Some("CURRENT ROW")) => {
            Start::Range(Some(Ast::new(at, Syntax::Interval("0".to_owned(), vec!["SECOND"]), Vec::new())))
        }
        (_, Some(_)) => Start::Range(None),
        (_, None) => {
            let start = if unit == "ROWS" {
                Start::Rows(Some(parser.count()?))
            } else {
                Start::Range(Some(parser.expression()?))
            };
            parser.expect("PRECEDING").map(|()| start)?
        }
    };
    if has_end && !parser.eat("AND CURRENT ROW") {
        return Err(parser.unsupported("a frame that does not end at CURRENT ROW"));
    }
    Ok(start)
}
