//! `webhook` in documents and scripts.

use flow_core::Fallible;
use flow_testkit::{Scratch, WebServer};

use super::{copy, run};

#[test]
fn rows_are_posted_with_their_columns_in_the_address() -> Fallible {
    let ((server, requests), folder) = (WebServer::recording(|_| 200)?, Scratch::new()?);
    let url = server.url() + "/cards/{card}";
    folder.write("in.jsonl", r#"{"card": "a/b"}"#)?;
    let document = copy(
        "card: string",
        "file: { path: in.jsonl }",
        &format!("webhook: {{ url: '{url}', headers: {{ X-Team: fraud }} }}"),
    );
    let script = format!(
        "CREATE TABLE alerts (card STRING) WITH ('connector' = 'webhook', 'url' = '{url}', 'headers.X-Team' = 'fraud');
        INSERT INTO alerts VALUES ('a/b');"
    );
    for text in [document, script] {
        run(&folder, &text)?.assert(0, &[]);
        let request = requests.try_recv()?;
        assert_eq!(
            [&request.path, &request.body, &request.headers["x-team"]],
            ["/cards/a%2Fb", r#"{"card":"a/b"}"#, "fraud"]
        );
        run(&folder, &text.replace("{card}", "{cart}"))?.assert(2, &["cart"]);
    }
    Ok(())
}
