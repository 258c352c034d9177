//! What follows `FROM`.

use flow_expr::engine::{Ast, Parser};
use flow_operators::JoinKind;
use flow_options::engine::{Checked, Fault, Place};

use super::pattern::{self, PatternSyntax};
use super::{Name, Query, Setting, hint, name, names, optional_names, qualified_name, query, starts_query};

pub(crate) struct From {
    pub(crate) first: Item,
    pub(crate) joins: Vec<Joined>,
}

pub(crate) struct Joined {
    pub(crate) at: Place,
    pub(crate) kind: JoinKind,
    pub(crate) item: Item,
    pub(crate) condition: JoinCondition,
}

pub(crate) enum JoinCondition {
    Always,
    On(Ast),
    Using(Vec<Name>),
    Natural,
}

pub(crate) struct Item {
    pub(crate) at: Place,
    pub(crate) source: Source,
    pub(crate) alias: Option<Name>,
    pub(crate) columns: Vec<Name>,
    pub(crate) as_of: Option<Ast>,
    pub(crate) is_lateral: bool,
}

pub(crate) enum Source {
    /// With the hint `OPTIONS`.
    Table(Name, Vec<Setting>),
    Query(Box<Query>),
    Joins(Box<From>),
    /// A list, a map or a call of a table function.
    Unnest {
        list: Ast,
        has_ordinality: bool,
    },
    Windows(Box<WindowCall>),
    Pattern(Box<Item>, Box<PatternSyntax>),
}

pub(crate) struct WindowCall {
    /// `TUMBLE`, `HOP`, `CUMULATE` or `SESSION`.
    pub(crate) function: &'static str,
    pub(crate) input: Item,
    pub(crate) partition: Vec<Name>,
    pub(crate) time: Name,
    /// In the order of the function's parameters.
    pub(crate) spans: Vec<Ast>,
}

/// Each window function, with its parameters after `DATA` and `TIMECOL`.
const WINDOWS: [(&str, &[&str]); 4] = [
    ("TUMBLE", &["SIZE", "OFFSET"]),
    ("HOP", &["SLIDE", "SIZE", "OFFSET"]),
    ("CUMULATE", &["STEP", "SIZE", "OFFSET"]),
    ("SESSION", &["GAP"]),
];

impl Item {
    fn of(at: Place, source: Source) -> Self {
        Self { at, source, alias: None, columns: Vec::new(), as_of: None, is_lateral: false }
    }

    /// What its columns may be qualified with.
    pub(crate) fn name(&self) -> Option<&str> {
        let own = if let Source::Table(name, _) = &self.source { Some(name) } else { None };
        self.alias.as_ref().or(own).map(|name| &*name.value)
    }
}

pub(super) fn from(parser: &mut Parser) -> Checked<From> {
    let (first, mut joins) = (item(parser)?, Vec::new());
    loop {
        let at = parser.at();
        if parser.eat_any(&[",", "CROSS JOIN"]).is_some() {
            joins.push(Joined {
                at,
                kind: JoinKind::Inner,
                item: item(parser)?,
                condition: JoinCondition::Always,
            });
            continue;
        }
        let is_natural = parser.eat("NATURAL");
        let kind = match parser.eat_any(&["LEFT", "RIGHT", "FULL", "INNER"]) {
            None if !is_natural && !parser.sees("JOIN") => return Ok(From { first, joins }),
            Some("LEFT") => JoinKind::Left,
            Some("RIGHT") => JoinKind::Right,
            Some("FULL") => JoinKind::Full,
            _ => JoinKind::Inner,
        };
        parser.eat("OUTER");
        parser.expect("JOIN")?;
        let item = item(parser)?;
        let condition = match (is_natural, parser.eat_any(&["ON", "USING"])) {
            (true, None) => JoinCondition::Natural,
            (false, Some("ON")) => JoinCondition::On(parser.expression()?),
            (false, Some(_)) => JoinCondition::Using(names(parser)?),
            _ => return Err(parser.expected("one of ON, USING and NATURAL for a join")),
        };
        joins.push(Joined { at, kind, item, condition });
    }
}

fn item(parser: &mut Parser) -> Checked<Item> {
    parser.nested(|parser| {
        let (at, is_lateral) = (parser.at(), parser.eat("LATERAL"));
        let mut item = Item { is_lateral, ..Item::of(at, source(parser)?) };
        item.as_of = parser.eat("FOR SYSTEM_TIME AS OF").then(|| parser.expression()).transpose()?;
        alias(parser, &mut item)?;
        if parser.sees("TABLESAMPLE") || parser.sees("PIVOT (") {
            return Err(parser.unsupported(&parser.peek().text));
        }
        if parser.eat("MATCH_RECOGNIZE") {
            item =
                Item::of(at, Source::Pattern(Box::new(item), Box::new(parser.bracketed(pattern::pattern)?)));
            alias(parser, &mut item)?;
        }
        Ok(item)
    })
}

fn alias(parser: &mut Parser, item: &mut Item) -> Checked<()> {
    if parser.eat("AS") || (parser.is_at_name() && !parser.sees("PIVOT (")) {
        (item.alias, item.columns) = (Some(name(parser)?), optional_names(parser)?);
    }
    Ok(())
}

fn source(parser: &mut Parser) -> Checked<Source> {
    if parser.sees("(") {
        // Brackets around a query may also be the start of brackets around a join.
        let mut as_query = parser.clone();
        return match starts_query(parser).then(|| as_query.bracketed(query)) {
            Some(Ok(query)) => {
                *parser = as_query;
                Ok(Source::Query(Box::new(query)))
            }
            Some(Err(fault)) => Err(fault),
            None => Ok(Source::Joins(Box::new(parser.bracketed(from)?))),
        };
    }
    if parser.eat("UNNEST (") {
        let list = parser.expression()?;
        if parser.sees(",") {
            return Err(parser.unsupported("UNNEST of several values"));
        }
        parser.expect(")")?;
        return Ok(Source::Unnest { list, has_ordinality: parser.eat("WITH ORDINALITY") });
    }
    if parser.eat("TABLE") {
        return parser.bracketed(call);
    }
    if parser.ahead(1).text == "(" && parser.ahead(1).kind == flow_expr::engine::TokenKind::Symbol {
        return call(parser);
    }
    Ok(Source::Table(qualified_name(parser)?, hint(parser, "OPTIONS")?))
}

fn call(parser: &mut Parser) -> Checked<Source> {
    match WINDOWS.into_iter().find(|(function, _)| parser.eat(function)) {
        Some((function, parameters)) => Ok(Source::Windows(Box::new(
            parser.bracketed(|parser| window_call(parser, function, parameters))?,
        ))),
        None if parser.ahead(2).text.eq_ignore_ascii_case("TABLE") || parser.ahead(3).text == "=>" => {
            Err(parser.unsupported(format_args!("the table function {}", parser.peek())))
        }
        None => Ok(Source::Unnest { list: parser.expression()?, has_ordinality: false }),
    }
}

fn window_call(parser: &mut Parser, function: &'static str, spans: &[&'static str]) -> Checked<WindowCall> {
    let (at, parameters) = (parser.at(), [&["DATA", "TIMECOL"], spans].concat());
    let (mut input, mut time, mut given, mut position) = (None, None, vec![None; spans.len()], 0);
    parser.list(|parser| {
        if parser.ahead(1).text == "=>" {
            let (at, name) = (parser.at(), parser.name()?.value.to_uppercase());
            position = parameters
                .iter()
                .position(|own| *own == name)
                .ok_or_else(|| at.fault(Fault::unknown("parameter", &name, &parameters)))?;
            parser.take();
        }
        match position {
            0 => input = Some(window_input(parser)?),
            1 => time = Some(parser.expect("DESCRIPTOR").and_then(|()| parser.bracketed(name))?),
            _ => {
                *given.get_mut(position - 2).ok_or_else(|| parser.expected(")"))? = Some(parser.expression()?)
            }
        }
        position += 1;
        Ok(())
    })?;
    let missing = |key: &str| at.fault(Fault::Missing { key: key.to_owned() });
    let ((input, partition), time) =
        (input.ok_or_else(|| missing("DATA"))?, time.ok_or_else(|| missing("TIMECOL"))?);
    match spans.iter().zip(&given).find(|(name, span)| span.is_none() && **name != "OFFSET") {
        Some((name, _)) => Err(missing(name)),
        None => {
            Ok(WindowCall { function, input, partition, time, spans: given.into_iter().flatten().collect() })
        }
    }
}

fn window_input(parser: &mut Parser) -> Checked<(Item, Vec<Name>)> {
    let at = parser.at();
    if !parser.eat("TABLE") && !parser.sees("(") {
        return Err(parser.expected("TABLE and a table's name"));
    }
    let input = Item::of(at, parser.nested(source)?);
    let mut partition = Vec::new();
    if parser.eat("PARTITION BY") {
        partition = if parser.sees("(") { names(parser)? } else { vec![name(parser)?] };
        while !parser.sees(", DESCRIPTOR") && parser.ahead(2).text != "=>" && parser.eat(",") {
            partition.push(name(parser)?);
        }
    }
    Ok((input, partition))
}
