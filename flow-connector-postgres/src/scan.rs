//! A table as a bounded source.
//!
//! One `COPY` reads it in the order of its primary key, and after an interruption goes on from the last key. A table or a view with
//! no such key is read again from its start, and the rows that were read before must come again as they were.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use flow_core::engine::{Locking, codec};
use flow_core::{Fallible, Fetch, Origin, Partition, Progress, Record, Slot, Source, SourceContext};
use flow_format::RowMapping;
use flow_net::{Backoff, Task};
use futures::TryStreamExt;
use postgres_protocol::escape::escape_literal;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::{self, error::TryRecvError};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::database::Database;
use crate::error::PostgresError;
use crate::table::{Table, TableColumn, Use};
use crate::text;

const VERSION: u8 = 1;
const BATCH_BYTES: usize = 256 << 10;
/// Otherwise two scans of a table that has not changed may give its rows in different orders.
const IN_STABLE_ORDER: &str =
    "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0";

/// Reads a table or a view once, and ends. Unless it is interrupted, the rows are those of one instant.
#[must_use]
pub struct PostgresSource<T> {
    database: Database,
    table: String,
    mapping: RowMapping<T>,
    /// A column, and the least and the greatest value to read.
    range: Option<(String, [String; 2])>,
    is_idle: bool,
    query: Mutex<Option<Arc<Query>>>,
}

flow_core::debug_by_name!(<T> for PostgresSource<T>);

struct Query {
    table: String,
    columns: Vec<TableColumn>,
    /// The expressions of the primary key, which come after the columns in each line.
    key: Vec<String>,
    condition: String,
}

/// Stored as the version's byte, then JSON.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    rows: u64,
    /// The last key, as text.
    after: Option<Vec<String>>,
    /// With no key, a hash of all rows so far.
    digest: u64,
}

impl Position {
    fn from_bytes(bytes: &[u8]) -> Fallible<Self> {
        codec::from_versioned_json(VERSION, bytes)
            .ok_or_else(|| PostgresError::Unreadable { what: "a position in a table" }.boxed())
    }

    /// Moves past `lines`, each of which has its line end.
    fn advance(&mut self, lines: &str, query: &Query) {
        for line in lines.split_terminator('\n') {
            self.rows += 1;
            if query.key.is_empty() {
                self.digest = xxh3_64_with_seed(line.as_bytes(), self.digest);
            }
        }
        if let Some(last) = lines.split_terminator('\n').next_back().filter(|_| !query.key.is_empty()) {
            self.after = Some(
                text::fields(last)
                    .skip(query.columns.len())
                    .map(|part| part.unwrap_or_default().into())
                    .collect(),
            );
        }
    }
}

impl<T: Record> PostgresSource<T> {
    /// Reads the columns of `mapping` from those of the same names in `table`, which may have its schema before it.
    pub fn new(database: &Database, table: &str, mapping: RowMapping<T>) -> Self {
        Self {
            database: database.clone(),
            table: table.to_owned(),
            mapping,
            range: None,
            is_idle: false,
            query: Mutex::default(),
        }
    }

    /// Reads only the rows whose `column` is from `least` to `greatest`, each as the database would read it in quotes.
    pub fn between(self, column: &str, least: &str, greatest: &str) -> Self {
        Self { range: Some((column.to_owned(), [least.to_owned(), greatest.to_owned()])), ..self }
    }

    fn check(&self) -> Fallible<Arc<Query>> {
        let table = self.database.check(async || {
            Table::require(&self.database.connect("flow", false).await?, &self.table).await
        })?;
        let expression = |name: &String| table.column(name).map(|column| format!("t.{}", column.quoted()));
        let between = |(column, [least, greatest]): &(String, [String; 2])| {
            Fallible::Ok(format!(
                "{} BETWEEN {} AND {}",
                expression(column)?,
                escape_literal(least),
                escape_literal(greatest)
            ))
        };
        let query = Query {
            columns: table.matching(self.mapping.schema().columns(), Use::Read)?,
            key: table.primary_key.iter().map(expression).collect::<Fallible<_>>()?,
            condition: self.range.as_ref().map_or(Ok("true".to_owned()), between)?,
            table: table.name.clone(),
        };
        Ok(self.query.locked().insert(Arc::new(query)).clone())
    }
}

impl<T: Record> Source for PostgresSource<T> {
    type Record = T;

    fn partitions(&self) -> Fallible<Vec<String>> {
        if self.is_idle { Ok(Vec::new()) } else { self.check().map(|_| vec!["table".to_owned()]) }
    }

    fn open(&self, context: &SourceContext<'_>) -> Fallible<Box<dyn Partition<T>>> {
        let known = self.query.locked().clone();
        let query = known.map_or_else(|| self.check(), Ok)?;
        let position = context.position().map(Position::from_bytes).transpose()?.unwrap_or_default();
        let (sender, batches) = mpsc::channel(4);
        let reader = Reader {
            database: self.database.clone(),
            query: query.clone(),
            sent: position.clone(),
            sender,
            waker: context.waker().clone(),
        };
        Ok(Box::new(Scan {
            query,
            mapping: self.mapping,
            position,
            batches,
            lines: String::new(),
            taken: 0,
            _task: flow_net::spawn(reader.run()),
        }))
    }

    fn is_bounded(&self) -> bool {
        true
    }

    fn for_slot(&self, slot: Slot) -> Option<Self> {
        Some(Self {
            range: self.range.clone(),
            is_idle: !slot.owns(0),
            ..Self::new(&self.database, &self.table, self.mapping)
        })
    }
}

struct Reader {
    database: Database,
    query: Arc<Query>,
    sent: Position,
    /// Whole lines. An empty batch ends the table.
    sender: mpsc::Sender<Fallible<String>>,
    waker: Waker,
}

impl Reader {
    async fn run(mut self) {
        let mut backoff = Backoff::default();
        let end = loop {
            let Err(error) = self.copy().await else { break Ok(String::new()) };
            if let Err(error) = self.database.wait_out(error, &mut backoff).await {
                break Err(error);
            }
        };
        drop(self.sender.send(end).await);
        self.waker.wake();
    }

    fn statement(&self) -> Fallible<String> {
        let Query { table, columns, key, condition } = &*self.query;
        let selected: Vec<_> = columns.iter().map(text::selected).chain(key.iter().cloned()).collect();
        let mut select = format!("SELECT {} FROM {table} AS t WHERE {condition}", selected.join(", "));
        match &self.sent.after {
            Some(last) if last.len() == key.len() => {
                let values: Vec<_> = last.iter().map(|part| escape_literal(part)).collect();
                select += &format!(" AND ({}) > ({})", key.join(", "), values.join(", "));
            }
            None if key.is_empty() || self.sent.rows == 0 => {}
            _ => return Err(self.changed()),
        }
        let order = if key.is_empty() { String::new() } else { format!(" ORDER BY {}", key.join(", ")) };
        Ok(format!("COPY ({select}{order}) TO STDOUT"))
    }

    fn changed(&self) -> flow_core::BoxError {
        PostgresError::Changed { table: self.query.table.clone(), rows: self.sent.rows }.boxed()
    }

    async fn copy(&mut self) -> Fallible {
        let session = self.database.connect("flow", false).await?;
        let failed = session.failed("read rows");
        session.begin(IN_STABLE_ORDER).await.map_err(&failed)?;
        // The server sends each row as a message of its own.
        let mut rows = pin!(session.client.copy_out(&self.statement()?).await.map_err(&failed)?);
        if self.query.key.is_empty() {
            let mut again = Position::default();
            while again.rows < self.sent.rows {
                again.advance(
                    str::from_utf8(&rows.try_next().await.map_err(&failed)?.ok_or_else(|| self.changed())?)?,
                    &self.query,
                );
            }
            if again.digest != self.sent.digest {
                return Err(self.changed());
            }
        }
        loop {
            let mut batch = Vec::with_capacity(BATCH_BYTES + 4096);
            while batch.len() < BATCH_BYTES
                && let Some(line) = rows.try_next().await.map_err(&failed)?
            {
                batch.extend_from_slice(&line);
            }
            let is_last = batch.len() < BATCH_BYTES;
            let batch = String::from_utf8(batch)?;
            self.sent.advance(&batch, &self.query);
            if (!batch.is_empty() && self.sender.send(Ok(batch)).await.is_err()) || is_last {
                return Ok(());
            }
            self.waker.wake_by_ref();
        }
    }
}

struct Scan<T> {
    query: Arc<Query>,
    mapping: RowMapping<T>,
    position: Position,
    batches: mpsc::Receiver<Fallible<String>>,
    lines: String,
    taken: usize,
    _task: Task<()>,
}

struct Line<'a> {
    table: &'a str,
    number: u64,
    text: &'a str,
}

impl Origin for Line<'_> {
    fn place(&self) -> String {
        format!("{}, row {}", self.table, self.number)
    }

    fn raw(&self) -> String {
        self.text.to_owned()
    }
}

impl<T: Record> Partition<T> for Scan<T> {
    fn poll(&mut self, fetch: &mut Fetch<'_, T>) -> Fallible<Progress> {
        if self.taken == self.lines.len() {
            self.lines = match self.batches.try_recv() {
                Ok(Ok(lines)) if lines.is_empty() => return Ok(Progress::Finished),
                Ok(lines) => lines?,
                Err(TryRecvError::Empty) => return Ok(Progress::Waiting),
                Err(TryRecvError::Disconnected) => return Err("the table's reader has panicked".into()),
            };
            self.taken = 0;
        }
        let start = self.taken;
        for (text, number) in self.lines[start..].split_terminator('\n').zip(self.position.rows + 1..) {
            if fetch.is_full() {
                break;
            }
            let line = Line { table: &self.query.table, number, text };
            match text::row(self.mapping.schema(), &self.query.columns, text::fields(text))
                .and_then(|row| self.mapping.to_record(row))
            {
                Ok(record) => fetch.push(record, text.len(), &line)?,
                Err(error) => fetch.reject(error, &line)?,
            }
            self.taken += text.len() + 1;
        }
        self.position.advance(&self.lines[start..self.taken], &self.query);
        Ok(Progress::More)
    }

    fn position(&self) -> Vec<u8> {
        codec::to_versioned_json(VERSION, &self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() -> Fallible {
        let position = Position::from_bytes(b"\x01{\"rows\":7,\"after\":[\"a\",\"2\"],\"digest\":0}")?;
        assert_eq!((position.rows, position.after), (7, Some(vec!["a".to_owned(), "2".to_owned()])));
        Ok(())
    }
}
