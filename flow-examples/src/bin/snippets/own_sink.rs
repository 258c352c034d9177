use std::sync::Arc;

use flow_checkpoint::{Destination, Marker, Outcome, Transaction, WriteAhead, WriteAheadSink};
use flow_connector_file::FileSource;
use flow_core::{Fallible, SinkContext};
use flow_runtime::{Location, Pipeline, RunOptions};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Payment { pub(crate) card: String, pub(crate) cents: i64 }

const BALANCES: TableDefinition<&str, i64> = TableDefinition::new("balances");
/// For each sink of each job: the number of its newest connection, and its marker.
const MARKERS: TableDefinition<&str, (u64, Option<String>)> = TableDefinition::new("markers");

#[derive(Clone)]
pub(crate) struct Balances(pub(crate) Arc<Database>);

pub(crate) struct Connection { sink: String, number: u64 }

impl Destination for Balances {
    type Record = Payment;
    type Connection = Connection;

    fn encode(&mut self, payment: &Payment, ahead: &mut WriteAhead) -> Fallible {
        ahead.push(|out| Ok(serde_json::to_writer(out, payment)?))
    }

    /// Taking the next number shuts out every earlier connection.
    fn connect(&self, context: &SinkContext) -> Fallible<(Connection, Option<Marker>)> {
        let sink = format!("{} {}", context.job_id(), context.step());
        let writing = self.0.begin_write()?;
        let mut markers = writing.open_table(MARKERS)?;
        let (last, marker) = markers.get(&*sink)?.map(|found| found.value()).unwrap_or_default();
        markers.insert(&*sink, (last + 1, marker.clone()))?;
        drop(markers);
        writing.commit()?;
        Ok((Connection { sink, number: last + 1 }, marker.map(|text| text.parse()).transpose()?))
    }

    /// The payments and the marker are stored together, or not at all.
    fn write(&self, connection: &mut Connection, transaction: &mut Transaction<'_>) -> Fallible<Outcome> {
        let writing = self.0.begin_write()?;
        let mut balances = writing.open_table(BALANCES)?;
        while let Some(record) = transaction.next_record()? {
            let payment: Payment = serde_json::from_slice(record)?;
            let before = balances.get(&*payment.card)?.map_or(0, |found| found.value());
            let Some(after) = before.checked_add(payment.cents) else {
                return Ok(Outcome::Refused("the balance would overflow".to_owned()));
            };
            balances.insert(&*payment.card, after)?;
        }
        let mut markers = writing.open_table(MARKERS)?;
        let marker = Some(transaction.marker().to_string());
        let owner = markers.insert(&*connection.sink, (connection.number, marker))?.map(|found| found.value().0);
        if owner != Some(connection.number) {
            return Err("another process has taken the sink over".into());
        }
        drop((balances, markers));
        writing.commit()?;
        Ok(Outcome::Committed)
    }
}

impl Balances {
    pub(crate) fn read(&self) -> Fallible<Vec<Payment>> {
        let balances = self.0.begin_read()?.open_table(BALANCES)?;
        let rows = balances.iter()?.collect::<Result<Vec<_>, _>>()?;
        Ok(rows.iter().map(|(card, cents)| Payment { card: card.value().to_owned(), cents: cents.value() }).collect())
    }
}

pub(crate) fn main() -> Fallible {
    let balances = Balances(Arc::new(Database::create("balances.redb")?));
    let flow = Pipeline::new("balances");
    flow.source("payments", FileSource::json::<Payment>("cards.jsonl"))
        .sink("balances", WriteAheadSink::new(balances.clone()));
    flow.run(RunOptions::new(Location::folder(".flow/balances")))?;
    balances.read()?.iter().for_each(|balance| println!("{}: {}", balance.card, balance.cents));
    Ok(())
}
