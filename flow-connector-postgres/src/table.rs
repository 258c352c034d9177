//! What the catalog says of a table, and whether a job's columns fit it.

use flow_core::{Column, Fallible, Schema, Type, did_you_mean};
use postgres_protocol::escape::escape_identifier;
use tokio_postgres::types::Type as Sql;

use crate::database::{Database, Session};
use crate::error::{PostgresError, class_of};

/// A domain counts as the type that it is made of. A cast to the domain itself, like one with a length, would cut text silently.
const COLUMNS: &str = "
    WITH RECURSIVE base (number, type, modifier) AS (
        SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT number, typbasetype, typtypmod FROM base JOIN pg_type ON oid = type WHERE typtype = 'd')
    SELECT attname::text, format_type(atttypid, atttypmod), format_type(own.oid, -1), coalesce(item.typname, own.typname)::text,
        item.oid IS NOT NULL, modifier, attnotnull AND NOT atthasdef AND attidentity = '', attgenerated <> ''
    FROM base
    JOIN pg_type own ON own.oid = type AND own.typtype <> 'd'
    LEFT JOIN pg_type item ON item.oid = own.typelem AND own.typcategory = 'A'
    JOIN pg_attribute ON attrelid = $1 AND attnum = number
    ORDER BY number";

/// The indexes that `ON CONFLICT` can use, the primary key first.
const KEYS: &str = "
    SELECT indisprimary, array(
        SELECT attname::text FROM unnest(indkey::int2[]) WITH ORDINALITY AS part (number, place)
        JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE place <= indnkeyatts ORDER BY place)
    FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL
    ORDER BY indisprimary DESC";

const TABLE: &str = "
    SELECT pg_class.oid, quote_ident(nspname), quote_ident(relname), relkind::text, relpersistence = 'u'
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)";

/// It changes with all that the checks of a table depend on. It starts with the table's own number.
const SHAPE: &str = "
    SELECT concat_ws(' ', oid, relpersistence, row_security_active(oid), array(
        SELECT (attname, atttypid, atttypmod)::text FROM pg_attribute WHERE attrelid = oid AND attnum > 0 ORDER BY attnum)),
        row_security_active(oid)
    FROM pg_class WHERE oid = to_regclass($1)";

#[derive(Clone)]
pub(crate) struct Table {
    shape: String,
    pub(crate) has_row_security: bool,
    pub(crate) oid: u32,
    /// These two are quoted, and so are fit to stand in SQL. The name has the schema before it.
    pub(crate) schema: String,
    pub(crate) name: String,
    pub(crate) is_view: bool,
    pub(crate) is_unlogged: bool,
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) primary_key: Vec<String>,
    pub(crate) unique_keys: Vec<Vec<String>>,
}

#[derive(Clone)]
pub(crate) struct TableColumn {
    pub(crate) name: String,
    /// Its type, for messages.
    declared: String,
    /// Its type with no length, for a cast.
    pub(crate) cast: String,
    /// The name of its type, or of the type of its items.
    pub(crate) base: String,
    /// The type that holds its values. One that Flow has no counterpart for is text.
    pub(crate) kind: Type,
    /// Whether it is a `numeric` with no fixed scale.
    has_any_scale: bool,
    pub(crate) needs_value: bool,
    pub(crate) is_generated: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Read,
    Write,
}

impl TableColumn {
    fn new(row: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error> {
        let base: String = row.try_get(3)?;
        let modifier: i32 = row.try_get(5)?;
        let digits = if modifier < 0 { 6 } else { modifier.min(6) as u8 };
        let item = match base.as_str() {
            "bool" => Type::Boolean,
            "int2" => Type::Int16,
            "int4" => Type::Int32,
            "int8" | "oid" => Type::Int64,
            "float4" => Type::Float,
            "float8" => Type::Double,
            "numeric" if modifier < 4 => Type::Decimal { precision: 38, scale: 10 },
            "numeric" => {
                // The scale has eleven bits, and may be negative.
                let scale = (((modifier - 4) & 0x7ff) ^ 1024) - 1024;
                let precision = ((modifier - 4) >> 16) - scale.min(0);
                let scale = scale.clamp(0, 38);
                Type::Decimal { precision: precision.clamp(scale.max(1), 38) as u8, scale: scale as u8 }
            }
            "bytea" => Type::Bytes,
            "date" => Type::Date,
            "time" => Type::Time,
            "timestamp" => Type::DateTime(digits),
            "timestamptz" => Type::timestamp(digits),
            "json" | "jsonb" => Type::Json,
            _ => Type::String,
        };
        Ok(Self {
            name: row.try_get(0)?,
            declared: row.try_get(1)?,
            cast: row.try_get(2)?,
            kind: if row.try_get(4)? { Type::List(Box::new(item)) } else { item },
            has_any_scale: base == "numeric" && modifier < 4,
            base,
            needs_value: row.try_get(6)?,
            is_generated: row.try_get(7)?,
        })
    }

    pub(crate) fn quoted(&self) -> String {
        escape_identifier(&self.name)
    }

    /// Why values cannot go between `own` and `theirs` in this direction, if they cannot.
    fn problem(&self, own: &Type, theirs: &Type, usage: Use) -> Option<&'static str> {
        const OTHER: Option<&str> = Some("which is another kind of value");
        let is_number = |kind: &Type| {
            matches!(kind, Type::Float | Type::Double | Type::Decimal { .. })
                || kind.integer_range().is_some()
        };
        let (from, to) = if usage == Use::Write { (own, theirs) } else { (theirs, own) };
        let would_round = match (from, to) {
            (Type::List(_), Type::List(_)) => {
                return self.problem(innermost(own), innermost(theirs), usage);
            }
            _ if own == theirs || *theirs == Type::Json => false,
            (_, Type::String | Type::Json) if usage == Use::Read => false,
            (Type::Interval | Type::Months, _) if usage == Use::Write && self.base == "interval" => false,
            (Type::Json, Type::String) => false,
            (Type::Decimal { .. }, _) | (_, Type::Decimal { .. }) if self.has_any_scale && is_number(own) => {
                false
            }
            (Type::Decimal { scale: from, .. }, Type::Decimal { scale: to, .. }) => from > to,
            (Type::Decimal { scale, .. }, _) if to.integer_range().is_some() => *scale > 0,
            (Type::Float | Type::Double, _) if to.integer_range().is_some() => true,
            _ if is_number(from) && is_number(to) => false,
            _ if let Some((from, to)) = from.fraction_digits().zip(to.fraction_digits()) => {
                usage == Use::Write && from > to
            }
            _ => return OTHER,
        };
        would_round.then_some("so values would be rounded")
    }
}

pub(crate) fn innermost(kind: &Type) -> &Type {
    if let Type::List(item) = kind { innermost(item) } else { kind }
}

impl Table {
    /// `name` is read as SQL would read it, or else as it is. This runs transactions of its own.
    pub(crate) async fn find(session: &Session, name: &str) -> Fallible<Option<Self>> {
        for spelling in [name.to_owned(), escape_identifier(name)] {
            session.begin("").await.map_err(session.failed("read the catalog"))?;
            let found = Self::read(session, &spelling).await;
            session.commit().await.map_err(session.failed("read the catalog"))?;
            match found {
                // Some servers take a name that SQL could not have for an error, and not for a name that is not there.
                Err(error)
                    if matches!(class_of(&error), Some("42" | "0A"))
                        && error.code().is_some_and(|code| code.code() != "42501") => {}
                Ok(None) => {}
                found => return found.map_err(session.failed("read the catalog")),
            }
        }
        Ok(None)
    }

    pub(crate) async fn require(session: &Session, name: &str) -> Fallible<Self> {
        let missing =
            || PostgresError::NoTable { table: name.to_owned(), server: session.server.clone() }.boxed();
        session.in_time("read the catalog", Self::find(session, name)).await?.ok_or_else(missing)
    }

    async fn read(session: &Session, name: &str) -> Result<Option<Self>, tokio_postgres::Error> {
        let client = &session.client;
        let Some(table) = client.query_typed(TABLE, &[(&name, Sql::TEXT)]).await?.pop() else {
            return Ok(None);
        };
        let oid: u32 = table.try_get(0)?;
        let schema: String = table.try_get(1)?;
        let keys = client.query_typed(KEYS, &[(&oid, Sql::OID)]).await?;
        let keys = keys
            .iter()
            .map(|key| Ok((key.try_get(0)?, key.try_get(1)?)))
            .collect::<Result<Vec<(bool, Vec<String>)>, _>>()?;
        let Some(shape) = client.query_typed(SHAPE, &[(&name, Sql::TEXT)]).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(Self {
            shape: shape.try_get(0)?,
            has_row_security: shape.try_get(1)?,
            oid,
            name: format!("{schema}.{}", table.try_get::<_, &str>(2)?),
            schema,
            is_view: !["r", "p", "f"].contains(&table.try_get(3)?),
            is_unlogged: table.try_get(4)?,
            columns: client
                .query_typed(COLUMNS, &[(&oid, Sql::OID)])
                .await?
                .iter()
                .map(TableColumn::new)
                .collect::<Result<_, _>>()?,
            primary_key: keys
                .first()
                .filter(|(is_primary, _)| *is_primary)
                .map(|(_, key)| key.clone())
                .unwrap_or_default(),
            unique_keys: keys.into_iter().map(|(_, key)| key).collect(),
        }))
    }

    /// Whether the table of this name is still as it was read. After a write, it stays so until the transaction ends.
    pub(crate) async fn is_unchanged(&self, session: &Session) -> Result<bool, tokio_postgres::Error> {
        let now = session.client.query_typed(SHAPE, &[(&self.name, Sql::TEXT)]).await?;
        Ok(now.first().is_some_and(|row| row.try_get::<_, &str>(0).is_ok_and(|shape| shape == self.shape)))
    }

    /// The column of this name, or else of this name in lower case, as SQL has it.
    pub(crate) fn column(&self, name: &str) -> Fallible<&TableColumn> {
        let named = |name: &str| self.columns.iter().find(|column| column.name == name);
        named(name).or_else(|| named(&name.to_lowercase())).ok_or_else(|| {
            let hint = did_you_mean(name, self.columns.iter().map(|column| &column.name));
            PostgresError::NoColumn { table: self.name.clone(), column: name.to_owned(), hint }.boxed()
        })
    }

    /// The table's column for each of `own`, if their types fit.
    pub(crate) fn matching<'a>(
        &self,
        own: impl IntoIterator<Item = &'a Column>,
        usage: Use,
    ) -> Fallible<Vec<TableColumn>> {
        let matching = |own: &Column| {
            let theirs = self.column(own.name())?;
            match theirs.problem(own.kind(), &theirs.kind, usage) {
                None => Ok(theirs.clone()),
                Some(problem) => Err(PostgresError::ColumnType {
                    table: self.name.clone(),
                    column: own.name().to_owned(),
                    kind: own.kind().clone(),
                    declared: theirs.declared.clone(),
                    problem,
                }
                .boxed()),
            }
        };
        own.into_iter().map(matching).collect()
    }

    pub(crate) fn unusable(&self, problem: impl ToString) -> flow_core::BoxError {
        PostgresError::Unusable { table: self.name.clone(), problem: problem.to_string() }.boxed()
    }
}

/// A table's columns, and its primary key. It blocks. A `numeric` with no fixed scale is text, since no decimal holds all its values.
pub fn describe(database: &Database, table: &str) -> Fallible<(Schema, Vec<String>)> {
    let table =
        database.check(async || Table::require(&database.connect("flow", false).await?, table).await)?;
    let kind = |column: &TableColumn| match &column.kind {
        Type::List(_) if column.has_any_scale => Type::List(Box::new(Type::String)),
        _ if column.has_any_scale => Type::String,
        kind => kind.clone(),
    };
    let columns = Schema::new(table.columns.iter().map(|column| Column::new(&column.name, kind(column))))?;
    Ok((columns, table.primary_key))
}
