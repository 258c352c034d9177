//! All that is around the job: its servers, made-up trade, and the results that the trade should give.

use flow_core::{Decimal, Fallible, Row, Schema, Timestamp};
use flow_format::{Encoder, RowMapping};
use flow_schema_registry::{RegistryEncoder, SchemaRegistry};
use flow_testkit::{
    Debezium, KafkaBroker, PostgresDatabase, PostgresServer, Random, RegistryServer, S3Server, Scratch,
    Topic, TopicRecord,
};

const COLUMNS: [(&str, &str); 5] = [
    ("id", "int64"),
    ("customer", "int32"),
    ("amount", "decimal(12,2)"),
    ("paid", "timestamp"),
    ("shop", "string"),
];
const PAYMENTS_AT_ONCE: i64 = 250;
const NEW_YEAR: i64 = 1_767_225_600;

/// The job's results by PostgreSQL's own reckoning, from a copy of the payments that Flow never sees.
const EXPECTED_TOTALS: &str = "SELECT country, count(*), sum(amount) FROM sent JOIN customers ON customer = customers.id GROUP BY 1 ORDER BY 1";
const EXPECTED_APPENDS: &str = "SELECT id, amount FROM sent WHERE amount >= 900 ORDER BY 1";
const TOTALS: &str = "SELECT * FROM totals ORDER BY 1";
const APPENDS: &str = "SELECT id, amount FROM large_payments ORDER BY 1";

pub(crate) struct Shop {
    _debezium: Debezium,
    pub(crate) postgres: PostgresServer,
    pub(crate) registry: RegistryServer,
    pub(crate) folder: Scratch,
    broker: KafkaBroker,
    s3: S3Server,
    database: PostgresDatabase,
    topic: Topic,
    writer: (Schema, RegistryEncoder<Row>),
    random: Random,
    sent: i64,
}

/// Registers a schema of so many of the columns.
fn writer(registry: &RegistryServer, columns: usize) -> Fallible<(Schema, RegistryEncoder<Row>)> {
    let schema = Schema::parse(COLUMNS[..columns].iter().copied())?;
    let encoder = RegistryEncoder::avro(&SchemaRegistry::new(&registry.url())?, RowMapping::rows(schema))?;
    encoder.open("payments-value").map(|()| (schema, encoder))
}

impl Shop {
    pub(crate) fn start() -> Fallible<Self> {
        let broker = KafkaBroker::start(0)?;
        broker.named_topic("shop.public.customers", 2, &[])?;
        let postgres = PostgresServer::start()?;
        let database = postgres.database(include_str!("../../../pipelines/payments/tables.sql"))?;
        database.run("CREATE TABLE sent (id bigint, customer int, amount numeric(12, 2))")?;
        let registry = RegistryServer::start()?;
        let folder = Scratch::new()?;
        folder.write("job.sql", include_str!("../../../pipelines/payments/job.sql"))?;
        Ok(Self {
            _debezium: Debezium::start(
                &broker.address(),
                &database,
                "shop",
                "table.include.list=public.customers",
            )?,
            topic: broker.named_topic("payments", 4, &[])?,
            writer: writer(&registry, 4)?,
            s3: S3Server::start()?,
            random: Random::new(7),
            sent: 0,
            postgres,
            registry,
            folder,
            broker,
            database,
        })
    }

    /// The variables by which the job finds the servers.
    pub(crate) fn environment(&self) -> Vec<(&'static str, String)> {
        let own = [
            ("BROKERS", self.broker.address()),
            ("REGISTRY", self.registry.url()),
            ("DATABASE", self.database.url()),
            ("SESSION_TIMEOUT", "3000".to_owned()),
        ];
        self.s3.environment().into_iter().chain(own).collect()
    }

    /// From now on, payments say which shop they were made in.
    pub(crate) fn add_a_field(&mut self) -> Fallible {
        self.writer = writer(&self.registry, 5)?;
        Ok(())
    }

    /// Sends payments. Meanwhile one customer moves, one leaves, one gets a new id, and one joins.
    pub(crate) fn trade(&mut self) -> Fallible {
        let (schema, encoder) = &mut self.writer;
        let mut records = Vec::new();
        let mut copies = Vec::new();
        for id in self.sent..self.sent + PAYMENTS_AT_ONCE {
            let customer = self.random.number(0..=249);
            let amount = Decimal::new(self.random.number(1..=99_999).into(), 2);
            let paid = Timestamp::from_seconds(NEW_YEAR + id * 60);
            let values =
                [id.into(), customer.into(), amount.into(), paid.into(), format!("shop-{}", id % 7).into()];
            let payment = Row::of_values(*schema, values);
            let mut message = Vec::new();
            encoder.encode(&payment, &mut message)?;
            records.push(TopicRecord::new((id % 4) as i32, message));
            copies.push(format!("({id}, {customer}, {})", payment.values()[2]));
        }
        self.sent += PAYMENTS_AT_ONCE;
        let [moves, leaves, renamed, new_id, joins] = [(); 5].map(|()| self.random.number(0..=249));
        let country = self.random.pick(&["BR", "DE", "FR", "KE"]);
        self.database.run(&format!(
            "INSERT INTO sent VALUES {};
            UPDATE customers SET country = '{country}' WHERE id = {moves};
            DELETE FROM customers WHERE id IN ({leaves}, {new_id});
            UPDATE customers SET id = {new_id} WHERE id = {renamed};
            INSERT INTO customers VALUES ({joins}, '{country}') ON CONFLICT DO NOTHING",
            copies.join(", ")
        ))?;
        self.topic.write(records)
    }

    pub(crate) fn payments(&self) -> i64 {
        self.sent
    }

    pub(crate) fn appended(&self) -> Fallible<usize> {
        Ok(self.database.run(APPENDS)?.len())
    }

    pub(crate) fn are_tables_exact(&self) -> Fallible<bool> {
        let are_equal = |one, other| Fallible::Ok(self.database.run(one)? == self.database.run(other)?);
        Ok(are_equal(TOTALS, EXPECTED_TOTALS)? && are_equal(APPENDS, EXPECTED_APPENDS)?)
    }

    /// Says what has come of the job, and fails unless that is right. `archived` are the ids in Parquet.
    pub(crate) fn check(&self, mut archived: Vec<i64>) -> Fallible {
        println!("\ncountry|payments|amount\n{}\n", self.database.run(TOTALS)?.join("\n"));
        if !self.are_tables_exact()? {
            return Err("the tables differ from PostgreSQL's own reckoning".into());
        }
        println!("The totals are exact, and each of {} large payments was appended once.", self.appended()?);
        archived.sort_unstable();
        if !archived.iter().copied().eq(0..self.sent) {
            return Err(format!(
                "Parquet has {} rows, which are not the {} payments",
                archived.len(),
                self.sent
            )
            .into());
        }
        println!("Each of {} payments is in Parquet once.", self.sent);
        Ok(())
    }
}
