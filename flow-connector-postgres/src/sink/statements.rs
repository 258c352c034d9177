//! Turns the records of a transaction into statements. Values travel as data, and never as SQL.
//!
//! A record is `+` or, for a delete, `-`, and then a line in the text format of `COPY` with no line end.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::Bytes;
use flow_checkpoint::Transaction;
use flow_core::Fallible;
use futures::SinkExt;
use serde::{Deserialize, Serialize};
use tokio_postgres::Client;
use tokio_postgres::types::Type as Sql;

use crate::error::PostgresError;
use crate::table::{Table, TableColumn};
use crate::text;

const COPY_BYTES: usize = 128 << 10;

/// What the records are of. It is stored with them, as JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    version: u8,
    pub(super) table: String,
    pub(super) columns: Vec<String>,
    /// Places among the columns.
    pub(super) key: Vec<usize>,
}

impl Layout {
    pub(super) fn new(table: String, columns: Vec<String>, key: Vec<usize>) -> Self {
        Self { version: 1, table, columns, key }
    }

    pub(super) fn parse(text: &str) -> Fallible<Self> {
        let is_sound = |layout: &Self| {
            layout.version == 1 && layout.key.iter().all(|place| *place < layout.columns.len())
        };
        serde_json::from_str(text).ok().filter(is_sound).ok_or_else(unreadable)
    }

    /// A record, for a message.
    pub(super) fn show(&self, record: &[u8]) -> String {
        let line = String::from_utf8_lossy(record.get(1..).unwrap_or_default());
        let field = |(name, text): (&String, Option<Cow<'_, str>>)| match text {
            Some(text) => format!("{name}: {:?}", format!("{text:.60}")),
            None => format!("{name}: null"),
        };
        format!(
            "{{{}}}",
            self.columns.iter().zip(text::fields(&line)).take(30).map(field).collect::<Vec<_>>().join(", ")
        )
    }
}

fn unreadable() -> flow_core::BoxError {
    PostgresError::Unreadable { what: "a PostgreSQL sink's work" }.boxed()
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// An error from the server is a `tokio_postgres::Error`.
pub(super) async fn write(
    client: &Client,
    table: &Table,
    layout: &Layout,
    transaction: &mut Transaction<'_>,
) -> Fallible {
    let column = |name: &String| {
        let missing = PostgresError::PendingColumn { table: table.name.clone(), column: name.clone() };
        table.column(name).map_err(|_| missing.boxed())
    };
    let columns = layout.columns.iter().map(column).collect::<Fallible<Vec<_>>>()?;
    // `COPY` does not go with row-level security.
    match layout.key.is_empty() && !table.has_row_security {
        true => append(client, table, &columns, transaction).await,
        false => insert(client, table, &columns, &layout.key, transaction).await,
    }
}

async fn append(
    client: &Client,
    table: &Table,
    columns: &[&TableColumn],
    transaction: &mut Transaction<'_>,
) -> Fallible {
    let statement =
        format!("COPY {} ({}) FROM STDIN", table.name, list(columns.iter().map(|column| column.quoted())));
    let mut copy = std::pin::pin!(client.copy_in::<_, Bytes>(&statement).await?);
    let mut lines = Vec::new();
    while let Some(record) = transaction.next_record()? {
        lines.extend_from_slice(record.strip_prefix(b"+").ok_or_else(unreadable)?);
        lines.push(b'\n');
        if lines.len() >= COPY_BYTES {
            copy.send(std::mem::take(&mut lines).into()).await?;
        }
    }
    copy.send(lines.into()).await?;
    Ok(copy.finish().await.map(drop)?)
}

/// With a `key`, it upserts and deletes.
async fn insert(
    client: &Client,
    table: &Table,
    columns: &[&TableColumn],
    key: &[usize],
    transaction: &mut Transaction<'_>,
) -> Fallible {
    let mut all = String::new();
    while let Some(record) = transaction.next_record()? {
        all.push_str(str::from_utf8(record).map_err(|_| unreadable())?);
        all.push('\n');
    }
    // A statement may change each row only once, and only a key's last change counts.
    let mut last: HashMap<Cow<'_, str>, &str> = HashMap::new();
    for record in all.split_terminator('\n').filter(|_| !key.is_empty()) {
        let field = |place: &usize| record.get(1..)?.split('\t').nth(*place);
        let own = match key {
            [only] => field(only).map(Cow::Borrowed),
            _ => key.iter().map(field).collect::<Option<Vec<_>>>().map(|fields| fields.join("\t").into()),
        };
        last.insert(own.ok_or_else(unreadable)?, record);
    }
    // In the order of their coming, which is that of their places in `all`.
    let mut records: Vec<_> =
        if key.is_empty() { all.split_terminator('\n').collect() } else { last.into_values().collect() };
    records.sort_unstable_by_key(|record| record.as_ptr());

    let mut kept = vec![Vec::new(); columns.len()];
    let mut gone = vec![Vec::new(); columns.len()];
    for record in records {
        let lists = if record.starts_with('-') { &mut gone } else { &mut kept };
        lists.iter_mut().zip(text::fields(&record[1..])).for_each(|(list, field)| list.push(field));
    }
    let cast = |place: usize| format!("c{place}::{}", columns[place].cast);
    let unnest = |places: &[usize]| {
        let parameters = list((1..=places.len()).map(|number| format!("${number}")));
        format!("unnest({parameters}) AS given ({})", list(places.iter().map(|place| format!("c{place}"))))
    };
    let run = async |statement: String, lists: &[Vec<Option<Cow<'_, str>>>], places: &[usize]| {
        let parameters: Vec<_> = places.iter().map(|&place| (&lists[place] as _, Sql::TEXT_ARRAY)).collect();
        if lists[0].is_empty() { Ok(()) } else { client.query_typed(&statement, &parameters).await.map(drop) }
    };
    let equalities: Vec<_> =
        key.iter().map(|&place| format!("t.{} = given.{}", columns[place].quoted(), cast(place))).collect();
    run(
        format!("DELETE FROM {} AS t USING {} WHERE {}", table.name, unnest(key), equalities.join(" AND ")),
        &gone,
        key,
    )
    .await?;

    let every: Vec<_> = (0..columns.len()).collect();
    let others = every.iter().filter(|place| !key.contains(place));
    let updates = list(others.map(|&place| format!("{0} = excluded.{0}", columns[place].quoted())));
    let mut insert = format!(
        "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
        table.name,
        list(columns.iter().map(|column| column.quoted())),
        list(every.iter().copied().map(cast)),
        unnest(&every),
    );
    if !key.is_empty() {
        let action = if updates.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {updates}") };
        insert +=
            &format!(" ON CONFLICT ({}) DO {action}", list(key.iter().map(|&place| columns[place].quoted())));
    }
    Ok(run(insert, &kept, &every).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() -> Fallible {
        let layout = Layout::parse(
            r#"{"version":1,"table":"public.totals","columns":["card","note","cents"],"key":[0]}"#,
        )?;
        assert_eq!(layout.show(b"+7\ta\\tb\t\\N"), r#"{card: "7", note: "a\tb", cents: null}"#);
        assert!(Layout::parse(r#"{"version":2,"table":"","columns":[],"key":[]}"#).is_err());
        Ok(())
    }
}
