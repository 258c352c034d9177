//! Addresses, logins and TLS.

use flow_connector_postgres::{Database, RowMapping};
use flow_core::{Fallible, Schema};
use flow_testkit::{PostgresServer, assert_mentions};

use crate::{database, read_all};

const OWN: &str = "CREATE VIEW own AS SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

fn uses_tls(url: &str) -> Fallible<bool> {
    let rows = read_all(&Database::new(url)?, "own", RowMapping::rows(Schema::parse([("ssl", "boolean")])?))?;
    Ok(rows[0].get("ssl")?)
}

#[test]
fn tls_is_used_and_checked_as_the_address_says() -> Fallible {
    let url = database(OWN)?.0.url();
    let trusted = format!("sslrootcert={}", PostgresServer::shared()?.certificate().display());
    assert!(uses_tls(&url)?);
    assert!(!uses_tls(&format!("{url}?sslmode=disable"))?);
    assert!(uses_tls(&format!("jdbc:{url}?{trusted}"))?);
    assert_mentions(uses_tls(&format!("{url}?sslmode=verify-full")).unwrap_err(), &["sslrootcert"]);

    let by_another_name = url.replace("127.0.0.1", "localhost");
    assert_mentions(uses_tls(&format!("{by_another_name}?{trusted}")).unwrap_err(), &["certificate"]);
    assert!(uses_tls(&format!("{by_another_name}?{trusted}&sslmode=verify-ca"))?);
    Ok(())
}

#[test]
fn a_wrong_address_or_login_is_named_without_the_password() -> Fallible {
    let url = database(OWN)?.0.url();
    for (wrong, mention) in [
        (url.replace('@', "-not@"), "check the user, the password"),
        (url.replace("flow:", "flow:a@"), "%40"),
        (url.replace("flow:", "flow:a?"), "%3F"),
        (format!("{url}-not"), "check the database's name"),
        (format!("{url}?sslmod=require"), "sslmode"),
        (url.replace("postgresql", "mysql"), "the only database"),
        (format!("{url}?sslrootcert=absent.pem"), "absent.pem"),
    ] {
        let error = uses_tls(&wrong).unwrap_err();
        assert_mentions(&error, &[mention]);
        assert!(!format!("{error} {error:?} {:?}", Database::new(&wrong)).contains(PostgresServer::PASSWORD));
    }
    Ok(())
}
