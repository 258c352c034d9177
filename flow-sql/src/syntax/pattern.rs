//! The inside of `MATCH_RECOGNIZE`.

use flow_cep::AfterMatch;
use flow_expr::engine::{Ast, Parser};
use flow_options::engine::{Checked, Place};

use super::query::{order_by, partition_by};
use super::{Name, Order, name};

pub(crate) struct PatternSyntax {
    pub(crate) at: Place,
    pub(crate) partition: Vec<Ast>,
    pub(crate) order: Vec<Order>,
    pub(crate) measures: Vec<(Ast, Name)>,
    pub(crate) after_match: AfterMatch,
    pub(crate) variables: Vec<Variable>,
    pub(crate) within: Option<Ast>,
    pub(crate) definitions: Vec<(Name, Ast)>,
}

#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: Name,
    pub(crate) least: u32,
    pub(crate) most: Option<u32>,
    pub(crate) is_reluctant: bool,
}

pub(super) fn pattern(parser: &mut Parser) -> Checked<PatternSyntax> {
    let at = parser.at();
    let (partition, order) = (partition_by(parser)?, order_by(parser)?);
    let measure = |parser: &mut Parser| {
        // With one row for each match, the two mean the same.
        parser.eat_any(&["FINAL", "RUNNING"]);
        Ok((parser.expression()?, parser.expect("AS").and_then(|()| name(parser))?))
    };
    let measures = if parser.eat("MEASURES") { parser.list(measure)? } else { Vec::new() };
    if parser.sees("ALL ROWS") {
        return Err(parser.unsupported("ALL ROWS PER MATCH"));
    }
    parser.eat("ONE ROW PER MATCH");
    let after_match =
        if parser.eat("AFTER MATCH SKIP") { after_match(parser)? } else { AfterMatch::SkipToNext };
    parser.expect("PATTERN (")?;
    let mut variables = vec![variable(parser)?];
    while !parser.eat(")") {
        variables.push(variable(parser)?);
    }
    let within = parser.eat("WITHIN").then(|| parser.expression()).transpose()?;
    if parser.sees("SUBSET") {
        return Err(parser.unsupported("SUBSET"));
    }
    parser.expect("DEFINE")?;
    let definitions =
        parser.list(|parser| Ok((name(parser)?, parser.expect("AS").and_then(|()| parser.expression())?)))?;
    Ok(PatternSyntax { at, partition, order, measures, after_match, variables, within, definitions })
}

fn after_match(parser: &mut Parser) -> Checked<AfterMatch> {
    Ok(match parser.eat_any(&["TO NEXT ROW", "PAST LAST ROW", "TO FIRST", "TO LAST", "TO"]) {
        Some("TO NEXT ROW") => AfterMatch::SkipToNext,
        Some("PAST LAST ROW") => AfterMatch::SkipPastLastEvent,
        Some("TO FIRST") => AfterMatch::SkipToFirst(name(parser)?.value),
        Some(_) => AfterMatch::SkipToLast(name(parser)?.value),
        None => return Err(parser.expected("TO NEXT ROW, PAST LAST ROW, TO FIRST or TO LAST")),
    })
}

fn variable(parser: &mut Parser) -> Checked<Variable> {
    if ["(", "|", "^", "$", "{ -", "PERMUTE ("].iter().any(|mark| parser.sees(mark)) {
        return Err(
            parser.unsupported("a group, an alternative, an anchor, an exclusion or PERMUTE in a pattern")
        );
    }
    let name = name(parser)?;
    let (least, most) = match parser.eat_any(&["*", "+", "?", "{"]) {
        None => (1, Some(1)),
        Some("*") => (0, None),
        Some("+") => (1, None),
        Some("?") => (0, Some(1)),
        Some(_) => {
            let least = if parser.sees(",") { 0 } else { parser.count()? };
            let most = if parser.eat(",") {
                (!parser.sees("}")).then(|| parser.count()).transpose()?
            } else {
                Some(least)
            };
            parser.expect("}").map(|()| (least, most))?
        }
    };
    Ok(Variable { name, least, most, is_reluctant: parser.eat("?") })
}
