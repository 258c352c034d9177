//! PostgreSQL. Neither side uses TLS.

use std::fmt::Write;
use std::hint::black_box;
use std::pin::pin;

use flow_core::Fallible;
use flow_net::wait;
use flow_testkit::PostgresServer;
use futures::{SinkExt, TryStreamExt};

use super::{Bench, COLUMNS, Payment};

const TABLES: &str = "CREATE TABLE log (id bigint, customer bigint, card text, amount float8);
    CREATE TABLE latest (LIKE log, PRIMARY KEY (customer))";

pub(super) fn measure(bench: &Bench) -> Fallible {
    let server = PostgresServer::start()?;
    let url = server.database(TABLES)?.url() + "?sslmode=disable";
    let (client, connection) = wait(tokio_postgres::connect(&url, tokio_postgres::NoTls))?;
    let _driver = flow_net::spawn(connection);
    let table = |name: &str, key: &str| {
        format!(
            "CREATE TABLE t ({COLUMNS} {key}) WITH ('connector' = 'jdbc', 'url' = 'jdbc:{url}', 'table-name' = '{name}');"
        )
    };
    let empty = |name: &str| wait(client.batch_execute(&format!("TRUNCATE {name}")));
    let fill = |name: &str, key: &str| {
        Ok(empty(name).map(|()| table(name, key) + "INSERT INTO t SELECT * FROM payments;")?)
    };

    let append = |batch: Vec<Payment>| {
        wait(async {
            let mut copy = pin!(client.copy_in("COPY log FROM STDIN").await?);
            for part in batch.chunks(2000) {
                let mut lines = String::new();
                for Payment { id, customer, card, amount } in part {
                    writeln!(lines, "{id}\t{customer}\t{card}\t{amount}")?;
                }
                copy.send(bytes::Bytes::from(lines)).await?;
            }
            Ok(copy.finish().await.map(drop)?)
        })
    };
    bench.compare(
        "PostgreSQL, append",
        || fill("log", ""),
        || empty("log").map(|()| bench.for_batches(200_000, append))?,
    )?;

    let upsert = |batch: Vec<Payment>| {
        let rows = batch.into_iter().map(|one| (one.id, one.customer, one.card, one.amount));
        let (ids, customers, cards, amounts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = rows.collect();
        let statement = "INSERT INTO latest SELECT * FROM unnest($1::int8[], $2::int8[], $3::text[], $4::float8[])
            ON CONFLICT (customer) DO UPDATE SET id = excluded.id, card = excluded.card, amount = excluded.amount";
        Ok(wait(client.execute(statement, &[&ids, &customers, &cards, &amounts])).map(drop)?)
    };
    let keyed = || fill("latest", ", PRIMARY KEY (customer) NOT ENFORCED");
    bench.compare("PostgreSQL, upsert", keyed, || {
        empty("latest").map(|()| bench.for_batches(50_000, upsert))?
    })?;

    let read = |row: tokio_postgres::Row| {
        black_box(Payment { id: row.get(0), customer: row.get(1), card: row.get(2), amount: row.get(3) });
    };
    let scan = async || {
        let mut rows = pin!(client.query_raw("SELECT * FROM log", [0; 0]).await?);
        while let Some(row) = rows.try_next().await? {
            read(row);
        }
        Ok(())
    };
    bench.compare(
        "PostgreSQL, scan",
        || Ok(table("log", "") + "INSERT INTO nowhere SELECT * FROM t;"),
        || wait(scan()),
    )?;

    let look_up = |batch: Vec<Payment>| {
        let keys: Vec<_> = batch.iter().map(|payment| payment.customer).collect();
        wait(client.query("SELECT * FROM latest WHERE customer = ANY($1)", &[&keys]))?
            .into_iter()
            .for_each(read);
        Ok(())
    };
    let join = "INSERT INTO nowhere SELECT t.* FROM input i JOIN t FOR SYSTEM_TIME AS OF i.now ON t.customer = i.customer;";
    bench.compare(
        "PostgreSQL, lookup with no cache",
        || Ok(table("latest", "") + join),
        || bench.for_batches(2048, look_up),
    )
}
