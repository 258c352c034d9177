//! What a registry's front may do: logins, TLS and outages. The tests of `flow-cli` use a real registry.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use flow_core::{Error, Fallible};
use flow_format::{Decoder, NotReady, RowMapping};
use flow_schema_registry::{RegistryDecoder, SchemaRegistry, Tls};
use flow_testkit::{Scratch, WebRequest, WebServer, assert_mentions, wait_until};

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Payment {
    id: i64,
}

const MESSAGE: &[u8] = b"\0\0\0\0\x01\x0e";

fn answer(request: &WebRequest) -> (u16, String) {
    let schema = r#"{"type": "record", "name": "p", "fields": [{"name": "id", "type": "long"}]}"#;
    match request.path.as_str() {
        "/schemas/ids/1" => (200, serde_json::json!({ "schema": schema }).to_string()),
        _ => (404, r#"{"error_code": 40403, "message": "Schema not found"}"#.to_owned()),
    }
}

fn decoder(registry: &SchemaRegistry) -> RegistryDecoder<Payment> {
    RegistryDecoder::new(registry, RowMapping::of())
}

fn decode_when_ready(decoder: &mut RegistryDecoder<Payment>, message: &[u8]) -> Fallible<Payment> {
    wait_until("it is ready", || {
        Ok(!decoder.decode(message).is_err_and(|error| NotReady::is_cause_of(&error)))
    })?;
    decoder.decode(message)
}

#[test]
fn it_logs_in_over_tls_and_a_wrong_login_or_certificate_stops_the_job() -> Fallible {
    let folder = Scratch::new()?;
    let server = WebServer::with_tls(&folder, |request| match request.headers.get("authorization") {
        Some(login) if login == "Basic ZmxvdzpzQGNyZXQ=" => answer(request),
        _ => (401, String::new()),
    })?;
    let trusting =
        |url: &str| SchemaRegistry::new(url)?.tls(Tls::default().ca(folder.path("certificate.pem")));
    for registry in [
        trusting(&server.url())?.login("flow", "s@cret"),
        trusting(&server.url().replace("//", "//flow:s%40cret@"))?,
    ] {
        assert_eq!(decode_when_ready(&mut decoder(&registry), MESSAGE)?, Payment { id: 7 });
        assert!(!format!("{registry:?}").contains("cret"));
    }
    for (registry, mention) in [
        (trusting(&server.url())?.login("flow", "secret"), "check the login"),
        (SchemaRegistry::new(&server.url())?.login("flow", "s@cret"), "certificate"),
    ] {
        let error = decode_when_ready(&mut decoder(&registry), MESSAGE).unwrap_err();
        assert!(error.is::<Error>() && !error.to_string().contains("cret"), "{error}");
        assert_mentions(error, &[mention]);
    }
    Ok(())
}

#[test]
fn an_outage_is_never_a_bad_row() -> Fallible {
    let status = Arc::new(AtomicU16::new(200));
    let own = status.clone();
    let server = WebServer::start(move |request| match own.load(SeqCst) {
        200 => answer(request),
        other => (other, "<html>".to_owned()),
    })?;
    let mut decoder = decoder(&SchemaRegistry::new(&server.url())?);
    decode_when_ready(&mut decoder, MESSAGE)?;
    for (outage, id) in [(503, 2), (429, 3), (404, 4), (401, 5)] {
        status.store(outage, SeqCst);
        let unknown = [0, 0, 0, 0, id, 0];
        for _ in 0..3 {
            assert!(NotReady::is_cause_of(&decoder.decode(&unknown).unwrap_err()), "{outage}");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        assert_eq!(decoder.decode(MESSAGE)?, Payment { id: 7 });
        status.store(200, SeqCst);
        let error = decode_when_ready(&mut decoder, &unknown).unwrap_err();
        assert!(!error.is::<Error>());
        assert_mentions(error, &["Schema not found"]);
    }
    Ok(())
}

#[test]
fn the_next_address_is_tried_and_a_message_with_no_frame_is_a_bad_row() -> Fallible {
    let [down, up] = [WebServer::start(|_| (502, String::new()))?, WebServer::start(answer)?];
    let mut decoder = decoder(&SchemaRegistry::new(&format!("{},{}", down.url(), up.url()))?);
    assert_eq!(decode_when_ready(&mut decoder, MESSAGE)?, Payment { id: 7 });
    assert_mentions(decoder.decode(br#"{"id": 7}"#).unwrap_err(), &["zero byte"]);
    Ok(())
}
