//! The sink, with a receiver that each test answers for.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use flow_connector_webhook::{Refused, Tls, WebhookSink};
use flow_core::{Fallible, Result, Span};
use flow_runtime::{Location, Pipeline};
use flow_testkit::{
    PipelineHarness, Scratch, TestSource, WebServer, assert_mentions, for_seeds, quick_options,
};

fn pipeline(texts: &[&str], webhook: WebhookSink<String>) -> Pipeline {
    let flow = Pipeline::new("job");
    flow.source("in", TestSource::new(texts.iter().map(|text| (*text).to_owned())))
        .sink("out", webhook.into_sink());
    flow
}

fn post_all(texts: &[&str], webhook: WebhookSink<String>, checkpoints: &Location) -> Result<()> {
    pipeline(texts, webhook).run(quick_options(checkpoints.clone())).map(drop)
}

#[test]
fn each_record_has_one_key_however_often_crashes_repeat_it() {
    let texts: Vec<_> = (0..40).map(|n| (n / 2).to_string()).collect();
    let texts: Vec<_> = texts.iter().map(String::as_str).collect();
    for_seeds(5, |random| {
        let (server, requests) = WebServer::recording(|_| 204)?;
        let flow = pipeline(&texts, WebhookSink::json(&server.url())?.concurrency(3));
        PipelineHarness::new(random.seed()).workers(1..=3).crashes(3).run(flow)?;
        let posted: BTreeSet<_> =
            requests.try_iter().map(|one| (one.body, one.headers["idempotency-key"].clone())).collect();
        let keys: BTreeSet<_> = posted.iter().map(|(_, key)| key).collect();
        assert_eq!((posted.len(), keys.len()), (40, 40));
        Ok(())
    });
}

#[test]
fn a_failure_is_tried_again_with_the_same_key_and_in_order() -> Fallible {
    let count = AtomicUsize::new(0);
    let (server, requests) = WebServer::recording(move |_| [503, 429, 200, 200][count.fetch_add(1, SeqCst)])?;
    post_all(&["a", "b"], WebhookSink::json(&server.url())?, &Location::in_memory())?;
    let (bodies, keys): (String, BTreeSet<_>) =
        requests.try_iter().map(|one| (one.body, one.headers["idempotency-key"].clone())).unzip();
    assert_eq!((bodies.as_str(), keys.len()), (r#""a""a""a""b""#, 2));
    Ok(())
}

#[test]
fn a_long_pause_that_the_receiver_asks_for_is_kept_and_holds_up_no_end() -> Fallible {
    for pause in ["86400", "Fri, 31 Dec 9999 23:59:59 GMT"] {
        let (server, requests) = WebServer::recording(|_| 429)?;
        server.add_header(&format!("Retry-After: {pause}"));
        let error = post_all(&["a"], WebhookSink::json(&server.url())?, &Location::in_memory()).unwrap_err();
        assert_mentions(error, &["Retry-After"]);
        assert_eq!(requests.try_iter().count(), 1);
    }
    Ok(())
}

#[test]
fn nothing_is_sent_before_its_checkpoint() -> Fallible {
    let (server, requests) = WebServer::recording(|_| 200)?;
    let flow = Pipeline::new("job");
    let (input, (seen, passed)) = (TestSource::live(1), std::sync::mpsc::channel());
    let job = {
        let numbers = flow.source("in", input.clone()).inspect(move |n: &i32| _ = seen.send(*n));
        numbers.sink("out", WebhookSink::json(&server.url())?.into_sink());
        flow.start(quick_options(Location::in_memory()).checkpoint_every(Span::hours(1)))?
    };
    input.push(0, 1);
    passed.recv()?;
    assert!(requests.recv_timeout(std::time::Duration::from_millis(200)).is_err());
    input.end();
    job.wait()?;
    assert_eq!(requests.try_recv()?.body, "1");
    Ok(())
}

#[test]
fn a_record_that_is_refused_is_named_and_can_be_skipped() -> Fallible {
    let (server, requests) =
        WebServer::recording(|request| if request.body.contains("bad") { 422 } else { 200 })?;
    let webhook = WebhookSink::json(&format!("{}/secret-path", server.url()))?;
    let checkpoints = Location::in_memory();
    let error = post_all(&["bad", "good"], webhook.clone(), &checkpoints).unwrap_err().to_string();
    assert_mentions(&error, &["\"bad\"", "422", "skip"]);
    assert!(!error.contains("secret-path"));
    post_all(&["bad", "good"], webhook.refused(Refused::Skip), &checkpoints)?;
    assert_eq!(requests.try_iter().last().map(|last| last.body).as_deref(), Some("\"good\""));
    Ok(())
}

#[test]
fn a_records_text_changes_no_host_and_no_header() -> Fallible {
    let (server, requests) = WebServer::recording(|_| 200)?;
    let webhook =
        WebhookSink::json(&format!("{}/cards/{{card}}", server.url()))?.parameter("card", String::clone);
    post_all(&["@x/../y\r\nEvil: 1"], webhook.header("Authorization", "Bearer a")?, &Location::in_memory())?;
    let request = requests.try_recv()?;
    assert_eq!(request.path, "/cards/%40x%2F..%2Fy%0D%0AEvil%3A%201");
    assert_eq!((request.headers.get("evil"), request.headers["authorization"].as_str()), (None, "Bearer a"));
    assert!(WebhookSink::<String>::json(&server.url())?.header("Note", "a\r\nEvil: 1").is_err());
    Ok(())
}

#[test]
fn it_posts_over_tls() -> Fallible {
    let folder = Scratch::new()?;
    let (sender, bodies) = std::sync::mpsc::channel();
    let server = WebServer::with_tls(&folder, move |request| {
        drop(sender.send(request.body.clone()));
        (200, String::new())
    })?;
    let webhook = WebhookSink::json(&server.url())?.tls(Tls::default().ca(folder.path("certificate.pem")));
    post_all(&["a"], webhook, &Location::in_memory())?;
    assert_eq!(bodies.try_recv()?, "\"a\"");
    Ok(())
}
