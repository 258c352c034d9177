//! Makes the sink from options.

use std::collections::BTreeMap;

use flow_connector::{AnySink, Connection, Connectors};
use flow_core::{Fallible, Row, Span};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::{Refused, Tls, WebhookSink};

/// The sink `webhook`.
pub fn connectors() -> Connectors {
    Connectors::new().sink("webhook", sink)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    url: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[expect(
        dead_code,
        reason = "the format reads it, and it is listed here so that other keys are refused"
    )]
    format: Option<IgnoredAny>,
    #[serde(default)]
    tls: Tls,
    time_limit: Option<Span>,
    concurrency: Option<std::num::NonZero<u16>>,
    #[serde(default)]
    refused: Refused,
}

fn sink(connection: &Connection<'_>) -> Fallible<AnySink> {
    let options: Options = connection.options()?;
    let format = connection.format("format", "json")?;
    let mut webhook =
        WebhookSink::new(&options.url, format.encoder()?).map_err(|error| connection.refuse("url", error))?;
    for name in webhook.address.placeholders().to_vec() {
        let place = connection.schema().require(&name).map_err(|error| connection.refuse("url", error))?;
        webhook = webhook.parameter(&name, move |row: &Row| row.values()[place].to_string());
    }
    let content_type = match format.extension() {
        "json" | "jsonl" => "application/json",
        _ if format.abilities().is_text => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    };
    webhook = webhook.header("content-type", content_type)?;
    for (name, value) in &options.headers {
        webhook = webhook.header(name, value).map_err(|error| connection.refuse("headers", error))?;
    }
    webhook = options.time_limit.into_iter().fold(webhook, WebhookSink::time_limit);
    let webhook = webhook.concurrency(options.concurrency.map_or(1, Into::into)).refused(options.refused);
    Ok(AnySink::new(webhook.tls(options.tls.relative_to(connection.base())).into_sink()))
}
