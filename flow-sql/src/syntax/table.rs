//! `CREATE TABLE`.

use flow_expr::engine::{Ast, Parser, TokenKind, TypeName};
use flow_options::engine::{Checked, Place};

use super::{Name, Query, name, names, qualified_name, query, starts_query};

/// An option of a table, a pair in a hint, or what `SET` says.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) at: Place,
    pub(crate) key: String,
    pub(crate) value: String,
}

pub(crate) struct CreateTable {
    pub(crate) name: Name,
    pub(crate) is_temporary: bool,
    pub(crate) if_not_exists: bool,
    pub(crate) columns: Vec<ColumnSyntax>,
    pub(crate) watermark: Option<(Name, Ast)>,
    pub(crate) primary_key: Vec<Name>,
    pub(crate) partitioned_by: Vec<Name>,
    pub(crate) options: Vec<Setting>,
    pub(crate) like: Option<Like>,
    pub(crate) query: Option<Query>,
}

pub(crate) struct ColumnSyntax {
    pub(crate) name: Name,
    /// None for a computed one.
    pub(crate) kind: Option<TypeName>,
    pub(crate) origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Physical,
    Metadata { key: String, is_virtual: bool },
    Computed(Ast),
}

pub(crate) struct Like {
    pub(crate) table: Name,
    /// Such as `EXCLUDING` and `OPTIONS`.
    pub(crate) choices: Vec<(&'static str, &'static str)>,
}

pub(super) fn setting(parser: &mut Parser) -> Checked<Setting> {
    let (at, key) = (parser.at(), parser.text()?);
    // What comes in place of the sign may be a password, so the message must not quote it.
    if !parser.eat("=") {
        return Err(at.fault(flow_options::engine::Fault::expected(format_args!("= after '{key}'"), "none")));
    }
    Ok(Setting { at, key, value: parser.text()? })
}

pub(super) fn settings(parser: &mut Parser) -> Checked<Vec<Setting>> {
    parser.bracketed(|parser| if parser.sees(")") { Ok(Vec::new()) } else { parser.list(setting) })
}

pub(super) fn comment(parser: &mut Parser) -> Checked<()> {
    parser.eat("COMMENT").then(|| parser.text()).transpose().map(drop)
}

pub(super) fn create_table(
    parser: &mut Parser,
    name: Name,
    is_temporary: bool,
    if_not_exists: bool,
) -> Checked<CreateTable> {
    let mut table = CreateTable {
        name,
        is_temporary,
        if_not_exists,
        columns: Vec::new(),
        watermark: None,
        primary_key: Vec::new(),
        partitioned_by: Vec::new(),
        options: Vec::new(),
        like: None,
        query: None,
    };
    if parser.sees("(") && !starts_query(parser) {
        parser.bracketed(|parser| parser.list(|parser| element(parser, &mut table)))?;
    }
    comment(parser)?;
    if parser.sees("DISTRIBUTED") {
        return Err(parser.unsupported("DISTRIBUTED"));
    }
    if parser.eat("PARTITIONED BY") {
        table.partitioned_by = names(parser)?;
    }
    if parser.eat("WITH") {
        table.options = settings(parser)?;
    }
    table.like = parser.eat("LIKE").then(|| like(parser)).transpose()?;
    table.query = parser.eat("AS").then(|| query(parser)).transpose()?;
    Ok(table)
}

fn element(parser: &mut Parser, table: &mut CreateTable) -> Checked<()> {
    if parser.sees("WATERMARK FOR") {
        if table.watermark.is_some() {
            return Err(parser.expected("one watermark at most"));
        }
        parser.expect("WATERMARK FOR")?;
        table.watermark = Some((name(parser)?, parser.expect("AS").and_then(|()| parser.expression())?));
        return Ok(());
    }
    if parser.sees("PRIMARY KEY") || parser.sees("CONSTRAINT") {
        return primary_key(parser, table, None);
    }
    let name = name(parser)?;
    let (kind, mut origin) = match parser.eat("AS") {
        true => (None, Origin::Computed(parser.expression()?)),
        false => (Some(parser.type_name()?), Origin::Physical),
    };
    if kind.is_some() && parser.eat("METADATA") {
        let key = if parser.eat("FROM") { parser.text()? } else { name.value.clone() };
        origin = Origin::Metadata { key, is_virtual: parser.eat("VIRTUAL") };
    }
    if parser.sees("PRIMARY KEY") || parser.sees("CONSTRAINT") {
        primary_key(parser, table, Some(name.clone()))?;
    }
    table.columns.push(ColumnSyntax { name, kind, origin });
    comment(parser)
}

/// After a column, it is that `column`.
fn primary_key(parser: &mut Parser, table: &mut CreateTable, column: Option<Name>) -> Checked<()> {
    if !table.primary_key.is_empty() {
        return Err(parser.expected("one primary key at most"));
    }
    parser.eat("CONSTRAINT").then(|| name(parser)).transpose()?;
    parser.expect("PRIMARY KEY")?;
    table.primary_key = column.map_or_else(|| names(parser), |column| Ok(vec![column]))?;
    parser.expect("NOT ENFORCED")
}

fn like(parser: &mut Parser) -> Checked<Like> {
    let (table, mut choices) = (qualified_name(parser)?, Vec::new());
    if parser.eat("(") {
        while parser.peek().kind == TokenKind::Word {
            let how = parser.eat_any(&["INCLUDING", "EXCLUDING", "OVERWRITING"]);
            let what = parser.eat_any(&[
                "ALL",
                "CONSTRAINTS",
                "GENERATED",
                "METADATA",
                "OPTIONS",
                "PARTITIONS",
                "WATERMARKS",
                "DISTRIBUTION",
            ]);
            choices.push(how.zip(what).ok_or_else(|| parser.expected("a choice such as EXCLUDING OPTIONS"))?);
            parser.eat(",");
        }
        parser.expect(")")?;
    }
    Ok(Like { table, choices })
}
