//! The statements of a script.

use std::sync::Arc;

use flow_expr::engine::{Ast, Parser, TokenKind};
use flow_options::engine::{Checked, Fault, Place};
use flow_relational::OnConflict;

use super::table::{self, CreateTable, Setting};
use super::{Name, Query, hint, name, optional_names, qualified_name, query, starts_query};

pub(crate) struct Statement {
    pub(crate) at: Place,
    /// Its tokens.
    pub(crate) text: Parser,
    pub(crate) action: Action,
}

pub(crate) enum Action {
    CreateTable(Box<CreateTable>),
    CreateView {
        name: Name,
        columns: Vec<Name>,
        query: Arc<Query>,
        is_temporary: bool,
        if_not_exists: bool,
    },
    CreateFunction {
        name: Name,
        class: String,
    },
    /// Of a table or a view.
    Drop {
        name: Name,
        is_view: bool,
        is_temporary: bool,
        if_exists: bool,
    },
    DropFunction(Name),
    /// One, or a statement set.
    Insert(Vec<Insert>),
    Select(Query),
    Set(Setting),
    /// Of one key, or of all.
    Reset(Option<String>),
    /// `TABLES`, `VIEWS`, `FUNCTIONS` or `SET`.
    Show(&'static str),
    Describe(Name),
    Explain(Box<Self>),
    /// It has no meaning without Java, or asks for what holds anyway.
    Nothing,
}

pub(crate) struct Insert {
    pub(crate) table: Name,
    pub(crate) options: Vec<Setting>,
    pub(crate) partition: Vec<(Name, Ast)>,
    pub(crate) columns: Vec<Name>,
    pub(crate) query: Query,
    pub(crate) on_conflict: Option<OnConflict>,
    pub(crate) text: Parser,
}

const STARTS: [&str; 14] = [
    "CREATE", "DROP", "INSERT", "SELECT", "WITH", "SET", "RESET", "BEGIN", "EXECUTE", "SHOW", "DESCRIBE",
    "EXPLAIN", "USE", "VALUES",
];

const UNSUPPORTED: [&str; 15] = [
    "ALTER",
    "UPDATE",
    "DELETE",
    "TRUNCATE",
    "ANALYZE",
    "CALL",
    "COMPILE",
    "EXECUTE PLAN",
    "LOAD",
    "UNLOAD",
    "STOP",
    "REPLACE",
    "USE",
    "REMOVE",
    "INSERT OVERWRITE",
];

pub(crate) fn statements(parser: &mut Parser) -> Checked<Vec<Statement>> {
    let mut all = Vec::new();
    loop {
        while parser.eat(";") {}
        if parser.is_at_end() {
            return Ok(all);
        }
        let start = parser.clone();
        let action = action(parser)?;
        all.push(Statement { at: start.at(), text: parser.since(&start), action });
        if !parser.is_at_end() {
            parser.expect(";")?;
        }
    }
}

fn action(parser: &mut Parser) -> Checked<Action> {
    Ok(if starts_query(parser) {
        Action::Select(query(parser)?)
    } else if parser.eat("CREATE") {
        create(parser)?
    } else if parser.eat("DROP") {
        drop_object(parser)?
    } else if parser.sees("INSERT INTO") || parser.eat("EXECUTE") && parser.sees("INSERT INTO") {
        Action::Insert(vec![insert(parser)?])
    } else if parser.eat_any(&["BEGIN STATEMENT SET ;", "STATEMENT SET BEGIN"]).is_some() {
        let mut inserts = Vec::new();
        while !parser.eat("END") {
            inserts.push(insert(parser)?);
            parser.expect(";")?;
        }
        Action::Insert(inserts)
    } else if parser.eat("SET") {
        if parser.is_at_end() || parser.sees(";") {
            Action::Show("SET")
        } else {
            Action::Set(table::setting(parser)?)
        }
    } else if parser.eat("RESET") {
        Action::Reset((parser.peek().kind == TokenKind::Text).then(|| parser.take().text))
    } else if let Some(words) = parser.eat_any(&["SHOW TABLES", "SHOW VIEWS", "SHOW FUNCTIONS"]) {
        Action::Show(words.trim_start_matches("SHOW "))
    } else if parser.eat("SHOW") {
        return Err(parser.unsupported(format_args!("SHOW {}", parser.peek())));
    } else if parser.eat_any(&["DESCRIBE", "DESC"]).is_some() {
        Action::Describe(qualified_name(parser)?)
    } else if parser.eat_any(&["EXPLAIN PLAN FOR", "EXPLAIN"]).is_some() {
        Action::Explain(Box::new(parser.nested(action)?))
    } else if parser.eat("ADD JAR") {
        parser.text().map(|_| Action::Nothing)?
    } else if parser
        .eat_any(&[
            "USE CATALOG default_catalog",
            "USE default_catalog . default_database",
            "USE default_database",
        ])
        .is_some()
    {
        Action::Nothing
    } else if let Some(words) = UNSUPPORTED.iter().find(|words| parser.sees(words)) {
        return Err(parser.unsupported(words));
    } else {
        return Err(parser.at().fault(Fault::unknown("statement", &parser.peek().to_string(), STARTS)));
    })
}

fn create(parser: &mut Parser) -> Checked<Action> {
    let is_temporary = parser.eat_any(&["TEMPORARY SYSTEM", "TEMPORARY"]).is_some();
    let object = object(parser, "CREATE")?;
    let if_not_exists = parser.eat("IF NOT EXISTS");
    let name = qualified_name(parser)?;
    Ok(match object {
        "TABLE" => {
            Action::CreateTable(Box::new(table::create_table(parser, name, is_temporary, if_not_exists)?))
        }
        "VIEW" => {
            let columns = optional_names(parser)?;
            table::comment(parser)?;
            parser.expect("AS")?;
            Action::CreateView { name, columns, query: Arc::new(query(parser)?), is_temporary, if_not_exists }
        }
        _ => {
            parser.expect("AS")?;
            let class = parser.text()?;
            parser.eat_any(&["LANGUAGE JAVA", "LANGUAGE SCALA", "LANGUAGE PYTHON"]);
            if parser.eat("USING") {
                parser.list(|parser| parser.expect("JAR").and_then(|()| parser.text()))?;
            }
            Action::CreateFunction { name, class }
        }
    })
}

fn object(parser: &mut Parser, verb: &str) -> Checked<&'static str> {
    let others = ["CATALOG", "DATABASE", "MATERIALIZED TABLE", "MODEL", "OR REPLACE", "OR ALTER"];
    match others.iter().find(|other| parser.sees(other)) {
        Some(other) => Err(parser.unsupported(format_args!("{verb} {other}"))),
        None => parser
            .eat_any(&["TABLE", "VIEW", "FUNCTION"])
            .ok_or_else(|| parser.expected("TABLE, VIEW or FUNCTION")),
    }
}

fn drop_object(parser: &mut Parser) -> Checked<Action> {
    let is_temporary = parser.eat_any(&["TEMPORARY SYSTEM", "TEMPORARY"]).is_some();
    let object = object(parser, "DROP")?;
    let if_exists = parser.eat("IF EXISTS");
    let name = qualified_name(parser)?;
    Ok(if object == "FUNCTION" {
        Action::DropFunction(name)
    } else {
        Action::Drop { name, is_view: object == "VIEW", is_temporary, if_exists }
    })
}

fn insert(parser: &mut Parser) -> Checked<Insert> {
    let start = parser.clone();
    parser.expect("INSERT INTO")?;
    let (table, options) = (qualified_name(parser)?, hint(parser, "OPTIONS")?);
    let fixed =
        |parser: &mut Parser| Ok((name(parser)?, parser.expect("=").and_then(|()| parser.expression())?));
    let partition =
        if parser.eat("PARTITION") { parser.bracketed(|parser| parser.list(fixed))? } else { Vec::new() };
    let (columns, query) = (optional_names(parser)?, query(parser)?);
    let on_conflict =
        match parser.eat("ON CONFLICT DO").then(|| parser.eat_any(&["NOTHING", "ERROR", "DEDUPLICATE"])) {
            None => None,
            Some(None) => return Err(parser.expected("NOTHING, ERROR or DEDUPLICATE")),
            Some(Some("NOTHING")) => Some(OnConflict::KeepFirst),
            Some(Some("ERROR")) => Some(OnConflict::Fail),
            Some(Some(_)) => Some(OnConflict::KeepLast),
        };
    Ok(Insert { table, options, partition, columns, query, on_conflict, text: parser.since(&start) })
}
