//! A table as an exactly-once sink.
//!
//! `PREPARE TRANSACTION` would not do: the rows that one checkpoint has prepared stay locked, and the next checkpoint's writer would
//! wait for them. So rows are written ahead into the checkpoint, and go to the table in one transaction with a marker.

mod markers;
mod statements;

use std::sync::{Arc, Mutex};

use flow_checkpoint::{
    Destination, Marker, MissingMarker, Outcome, Refused, Transaction, WriteAhead, WriteAheadSink,
};
use flow_core::engine::Locking;
use flow_core::{BoxError, Error, ErrorKind, Fallible, Record, Result, SinkContext, SinkStart};
use flow_format::RowMapping;
use markers::{Hold, Markers};
use statements::Layout;
use tokio_postgres::types::Type as Sql;

use crate::database::{Database, Session};
use crate::error::{PostgresError, class_of, reason_of};
use crate::table::{Table, TableColumn, Use};
use crate::text;

/// A commit that is lost in a crash of the server would take its rows with it, whatever the checkpoint says.
const DURABLY: &str =
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

type IsDeleted<T> = Arc<dyn Fn(&T) -> bool + Send + Sync>;

/// The table as it was found at the start.
struct Checked {
    oid: u32,
    name: String,
    /// Its column for each that is written.
    columns: Vec<TableColumn>,
}

/// Appends records to a table, or with a [key](Self::key) upserts and deletes them, exactly once.
///
/// The table must exist. Its columns and its key are checked before any record is read. A restart of the server is waited out.
#[must_use]
pub struct PostgresSink<T> {
    database: Database,
    table: String,
    mapping: RowMapping<T>,
    /// The places of the columns that are written, and among those the places of the key's.
    written: Vec<usize>,
    key: Vec<usize>,
    is_deleted: Option<IsDeleted<T>>,
    marker_table: Option<String>,
    missing_marker: MissingMarker,
    refused: Refused,
    shared: Arc<Mutex<Option<Arc<Checked>>>>,
    /// A worker's own copy of that, and its buffer.
    checked: Option<Arc<Checked>>,
    text: String,
}

flow_core::debug_by_name!(<T> for PostgresSink<T>);

impl<T> Clone for PostgresSink<T> {
    fn clone(&self) -> Self {
        Self {
            database: self.database.clone(),
            table: self.table.clone(),
            written: self.written.clone(),
            key: self.key.clone(),
            is_deleted: self.is_deleted.clone(),
            marker_table: self.marker_table.clone(),
            shared: self.shared.clone(),
            checked: self.shared.locked().clone(),
            text: String::new(),
            ..*self
        }
    }
}

impl<T: Record> PostgresSink<T> {
    /// Writes the columns of `mapping` to those of the same names in `table`, which may have its schema before it.
    pub fn new(database: &Database, table: &str, mapping: RowMapping<T>) -> Self {
        Self {
            database: database.clone(),
            table: table.to_owned(),
            mapping,
            written: (0..mapping.schema().len()).collect(),
            key: Vec::new(),
            is_deleted: None,
            marker_table: None,
            missing_marker: MissingMarker::Fail,
            refused: Refused::Fail,
            shared: Arc::default(),
            checked: None,
            text: String::new(),
        }
    }

    /// Lets a record replace the row that has the same values in these columns. They must be the table's primary key, or unique.
    pub fn key(self, columns: &[impl AsRef<str>]) -> Result<Self> {
        let key = columns
            .iter()
            .map(|name| self.mapping.schema().require(name.as_ref()))
            .collect::<Result<_, _>>()?;
        Ok(Self { key, ..self })
    }

    /// Deletes the row of a record's key if `is_deleted` says so.
    pub fn deleting(self, is_deleted: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { is_deleted: Some(Arc::new(is_deleted)), ..self }
    }

    /// Does not write this column, such as one that says whether to delete.
    pub(crate) fn without(mut self, column: &str) -> Result<Self> {
        let place = self.mapping.schema().require(column)?;
        self.written.retain(|written| *written != place);
        Ok(self)
    }

    /// Keeps the marker in this table, in place of `flow_markers` in the schema of the sink's own. Keep it for the life of a job.
    pub fn marker_table(self, name: &str) -> Self {
        Self { marker_table: Some(name.to_owned()), ..self }
    }

    /// What to do if the marker is gone.
    pub fn missing_marker(self, missing_marker: MissingMarker) -> Self {
        Self { missing_marker, ..self }
    }

    /// What to do with a row that the table will never take, such as one that breaks a constraint.
    pub fn refused(self, refused: Refused) -> Self {
        Self { refused, ..self }
    }

    /// The sink.
    pub fn into_sink(self) -> WriteAheadSink<Self> {
        let missing_marker = self.missing_marker;
        // The rows of an upsert are in memory together.
        let bytes = if self.key.is_empty() { 32 << 20 } else { 4 << 20 };
        WriteAheadSink::new(self).missing_marker(missing_marker).transaction_size(1_000_000, bytes)
    }

    /// The places of the key's columns among those that are written.
    fn written_key(&self) -> Vec<usize> {
        self.key.iter().filter_map(|place| self.written.iter().position(|written| written == place)).collect()
    }

    async fn check(&self, session: &Session, table: &Table) -> Fallible<Checked> {
        let own = self.mapping.schema().columns();
        let columns = table.matching(self.written.iter().map(|&place| &own[place]), Use::Write)?;
        let is_written = |name: &str| columns.iter().any(|column| column.name == name);
        let key: Vec<_> = self.written_key().into_iter().map(|place| columns[place].name.clone()).collect();
        let is_same_key =
            |theirs: &Vec<String>| theirs.len() == key.len() && key.iter().all(|name| theirs.contains(name));

        let rights = "SELECT has_any_column_privilege($1, 'INSERT'), has_any_column_privilege($1, 'UPDATE') \
                      AND has_any_column_privilege($1, 'SELECT'), has_table_privilege($1, 'DELETE')";
        let rights = session
            .client
            .query_typed(rights, &[(&table.oid, Sql::OID)])
            .await
            .map_err(session.failed("read the catalog"))?;
        let lacks = |right: usize| rights.first().is_some_and(|row| matches!(row.try_get(right), Ok(false)));

        let problem = if table.is_view {
            "it is a view; write to the table behind it".to_owned()
        } else if table.is_unlogged {
            "it is UNLOGGED, so a crash of the server would empty it; make it LOGGED".to_owned()
        } else if let Some(column) = columns.iter().find(|column| column.is_generated) {
            format!("its column `{}` is generated; leave that out", column.name)
        } else if let Some(column) =
            table.columns.iter().find(|column| column.needs_value && !is_written(&column.name))
        {
            format!(
                "its column `{}` is NOT NULL with no default, and the sink has no such column",
                column.name
            )
        } else if key.len() != self.key.len()
            || (!key.is_empty() && !table.unique_keys.iter().any(is_same_key))
        {
            format!(
                "the sink's key is ({}), and it has no primary key or unique index of just those columns",
                key.join(", ")
            )
        } else if lacks(0) || (!key.is_empty() && lacks(1)) || (self.is_deleted.is_some() && lacks(2)) {
            "this user lacks a right. Appending needs INSERT, upserts also SELECT and UPDATE, and deletes DELETE".to_owned()
        } else {
            return Ok(Checked { oid: table.oid, name: table.name.clone(), columns });
        };
        Err(table.unusable(problem))
    }
}

/// A sink's connection.
#[doc(hidden)]
pub struct Connection {
    session: Session,
    hold: Hold,
    /// As it was last read from the catalog.
    table: Table,
}

impl Connection {
    async fn write(
        session: &Session,
        hold: &Hold,
        own: &Table,
        transaction: &mut Transaction<'_>,
    ) -> Fallible<Outcome> {
        let layout =
            Some(transaction.layout()).filter(|text| !text.is_empty()).map(Layout::parse).transpose()?;
        // Rows from before an edit of the job may be for another table.
        let other = match layout.as_ref().filter(|layout| layout.table != own.name) {
            Some(layout) => Some(Table::require(session, &layout.table).await?),
            None => None,
        };
        let table = other.as_ref().unwrap_or(own);
        let write = async {
            session.begin(DURABLY).await?;
            if let Some(layout) = &layout {
                statements::write(&session.client, table, layout, transaction).await?;
                // A narrower type would have rounded values. The next connection checks the table again.
                if !table.is_unchanged(session).await? {
                    return Err(PostgresError::Altered { table: table.name.clone() }.boxed());
                }
            }
            if !hold.advance(session, transaction.marker()).await? {
                return Err(PostgresError::Fenced { markers: hold.markers.clone() }.boxed());
            }
            Ok(session.commit().await?)
        };
        let error = match write.await.map_err(|error: BoxError| error.downcast::<tokio_postgres::Error>()) {
            Ok(()) => return Ok(Outcome::Committed),
            Err(error) => *error?,
        };
        // Two keys that the server takes for one, bad values, constraints, triggers and limits: what is the rows' own fault.
        if !matches!(class_of(&error), Some("21" | "22" | "23" | "27" | "44" | "54" | "P0")) {
            return Err(session.failed("write rows")(error));
        }
        session.client.batch_execute("ROLLBACK").await.map_err(session.failed("write rows"))?;
        if !table.is_unchanged(session).await.map_err(session.failed("read the catalog"))? {
            return Err(PostgresError::Altered { table: table.name.clone() }.boxed());
        }
        Ok(Outcome::Refused(reason_of(&error)))
    }
}

/// While the job runs, a table that is gone or a right that is missing can be put right with nothing lost.
fn as_outage(error: BoxError) -> BoxError {
    match error.downcast::<Error>() {
        Ok(error) if error.kind() == ErrorKind::Invalid => {
            Error::new(ErrorKind::Unavailable, error.into_cause()).into()
        }
        Ok(error) => error,
        Err(other) => other,
    }
}

#[doc(hidden)]
impl<T: Record> Destination for PostgresSink<T> {
    type Record = T;
    type Connection = Connection;

    fn encode(&mut self, record: &T, ahead: &mut WriteAhead) -> Fallible {
        let checked = self.checked.as_deref().ok_or("the sink has not been opened")?;
        let row = self.mapping.to_row(record)?;
        let is_deleted = self.is_deleted.as_ref().is_some_and(|is_deleted| is_deleted(record));
        if is_deleted && self.key.is_empty() {
            return Err(PostgresError::DeleteWithoutKey { table: checked.name.clone() }.boxed());
        }
        if let Some(&place) = self.key.iter().find(|&&place| row.values()[place].is_null()) {
            let error =
                PostgresError::NullKey { row: row.to_string(), column: row.schema().columns()[place].name() };
            if self.refused != Refused::Skip {
                return Err(error.boxed());
            }
            tracing::warn!("skipping a row: {error}");
            return Ok(());
        }
        ahead.push(|out| {
            out.push(if is_deleted { b'-' } else { b'+' });
            for (number, (&place, theirs)) in self.written.iter().zip(&checked.columns).enumerate() {
                let value = &row.values()[place];
                self.text.clear();
                if !value.is_null() {
                    text::write(value, &theirs.kind, &mut self.text)?;
                }
                out.extend((number > 0).then_some(b'\t'));
                text::put_field((!value.is_null()).then_some(&self.text), out);
            }
            Ok(())
        })
    }

    fn layout(&self, _: &SinkContext) -> String {
        let layout = self.checked.as_ref().map(|checked| {
            let columns = checked.columns.iter().map(|column| column.name.clone()).collect();
            Layout::new(checked.name.clone(), columns, self.written_key())
        });
        serde_json::to_string(&layout).unwrap_or_default()
    }

    fn check_start(&self, start: &SinkStart) -> Fallible {
        self.database.check(async || {
            let session = self.database.connect("flow", false).await?;
            let table = Table::require(&session, &self.table).await?;
            let check = async {
                self.check(&session, &table).await?;
                // An upsert that is made again changes nothing.
                if !self.key.is_empty() {
                    return Ok(());
                }
                Markers::find(&session, &table, self.marker_table.as_deref())
                    .await?
                    .check_predecessors(&session, &table, start)
                    .await
            };
            session.in_time("check the table", check).await
        })
    }

    fn connect(&self, context: &SinkContext) -> Fallible<(Connection, Option<Marker>)> {
        let is_running = self.shared.locked().is_some();
        let connect = async || {
            let session = self.database.connect(&markers::application_name(context), true).await?;
            let table = Table::require(&session, &self.table).await?;
            let take = async {
                let checked = self.check(&session, &table).await?;
                let markers = Markers::find(&session, &table, self.marker_table.as_deref()).await?;
                let taken = markers.take(&session, &table, context).await?;
                if self.shared.locked().get_or_insert_with(|| Arc::new(checked)).oid != table.oid {
                    tracing::warn!(
                        "{} has been made anew; rows that were written before are not written again",
                        table.name
                    );
                }
                Ok(taken)
            };
            let (hold, marker) = session.in_time("take the marker", take).await?;
            Ok((Connection { session, hold, table }, marker))
        };
        if is_running { flow_net::wait(connect()).map_err(as_outage) } else { self.database.check(connect) }
    }

    fn write(&self, connection: &mut Connection, transaction: &mut Transaction<'_>) -> Fallible<Outcome> {
        let Connection { session, hold, table } = connection;
        flow_net::wait(session.in_time("write rows", Connection::write(session, hold, table, transaction)))
            .map_err(as_outage)
    }

    fn survives_refusal(&self) -> bool {
        true
    }

    fn marker_place(&self, context: &SinkContext) -> String {
        format!(
            "the table `{}`, for the job {},",
            self.marker_table.as_deref().unwrap_or("flow_markers"),
            context.job_id()
        )
    }

    fn on_refused(&self, record: &[u8], layout: &str, reason: &str) -> Fallible {
        let layout = Layout::parse(layout)?;
        let row = layout.show(record);
        if self.refused != Refused::Skip {
            return Err(
                PostgresError::Refused { table: layout.table, row, reason: reason.to_owned() }.boxed()
            );
        }
        tracing::warn!("skipping the row {row}, which {} does not take: {reason}", layout.table);
        Ok(())
    }

    /// A connection that has broken is made again at once. One that could not be made has been waited for already.
    fn should_reconnect(&self, error: &BoxError) -> bool {
        !error
            .downcast_ref::<Error>()
            .is_some_and(|error| matches!(error.cause().downcast_ref(), Some(PostgresError::Connect { .. })))
    }
}
