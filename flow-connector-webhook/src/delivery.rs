//! A webhook as the destination of what was written ahead. It keeps no marker, so a start sends again all that was pending.
//!
//! A record is stored as the values of the placeholders, in a JSON list, then a line end, then its body. The address itself is not.

use std::time::Duration;

use flow_checkpoint::{Destination, Marker, Outcome, Refused, Transaction, WriteAhead};
use flow_core::engine::Locking;
use flow_core::{BoxError, Clock, Fallible, Record, SinkContext, SinkStart, Span, SystemClock};
use flow_net::Backoff;
use flow_net::reqwest::header::RETRY_AFTER;
use flow_net::reqwest::{Client, StatusCode};

use crate::WebhookSink;
use crate::error::WebhookError;

pub(crate) const KEY_HEADER: &str = "idempotency-key";

/// After so many tries a failure is reported, and the job makes its own, longer pauses.
const TRIES: usize = 5;
/// A longer pause is left to the job too, so that it shows in the log and a stop does not wait for it.
const LONGEST_OWN_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE_ASKED_FOR: Duration = Duration::from_secs(600);
/// How a layout starts.
const VERSION: &str = "1 ";

/// `Retry-After` is a number of seconds, or a date.
fn pause_asked_for(header: &str) -> Option<Duration> {
    let until_date = || {
        let date = httpdate::parse_http_date(header).ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(date.saturating_sub(Span::millis(SystemClock.now().as_millis()).to_duration()))
    };
    header.parse().map(Duration::from_secs).ok().or_else(until_date)
}

fn split(record: &[u8]) -> Option<(Vec<String>, &[u8])> {
    let (values, body) = record.split_at(record.iter().position(|byte| *byte == b'\n')?);
    Some((serde_json::from_slice(values).ok()?, &body[1..]))
}

impl<T> WebhookSink<T> {
    /// The error is the reason for trying again later.
    async fn post(&self, client: &Client, record: Vec<u8>, key: String) -> Fallible<Outcome> {
        let fits = |(values, _): &(Vec<_>, _)| values.len() == self.parameters.len();
        let (values, body) = split(&record).filter(fits).ok_or_else(|| WebhookError::OtherAddress.boxed())?;
        let Some(url) = self.address.fill(&values) else {
            return Ok(Outcome::Refused(
                "a value for its address is empty, `.`, `..` or too long".to_owned(),
            ));
        };
        let mut backoff = Backoff::default();
        let mut reason = String::new();
        for tries_left in (0..TRIES).rev() {
            let left = *self.not_before.locked() - SystemClock.monotonic();
            if left.to_duration() > LONGEST_OWN_PAUSE {
                reason = format!("its `Retry-After` asks for {} s more", left.as_millis() / 1000);
                break;
            }
            if left > Span::ZERO {
                tokio::time::sleep(left.to_duration()).await;
            }
            let request = client.post(url.clone()).headers(self.headers.clone()).header(KEY_HEADER, &key);
            let pause = if tries_left > 0 { backoff.next_pause() } else { Duration::ZERO };
            match request.body(body.to_vec()).send().await {
                Err(error) if error.is_timeout() => {
                    reason = flow_net::describe(error);
                    break;
                }
                Err(error) => reason = flow_net::describe(error),
                Ok(mut response) => {
                    let asked_for = response
                        .headers()
                        .get(RETRY_AFTER)
                        .and_then(|header| pause_asked_for(header.to_str().ok()?));
                    if let Some(pause) = asked_for.filter(|_| !response.status().is_success()) {
                        let pause = Span::from(pause.min(LONGEST_PAUSE_ASKED_FOR));
                        *self.not_before.locked() = SystemClock.monotonic() + pause;
                    }
                    // A connection is used again only once its answer has been read.
                    for _ in 0..16 {
                        if !matches!(response.chunk().await, Ok(Some(_))) {
                            break;
                        }
                    }
                    match verdict(response.status()) {
                        Ok(outcome) => return Ok(outcome),
                        Err(why) => reason = why,
                    }
                }
            }
            tokio::time::sleep(pause).await;
        }
        Err(WebhookError::Outage { host: self.address.host.clone(), reason }.boxed())
    }
}

/// Only a few statuses blame the record. The others would come for any record, so skipping it would lose them all.
fn verdict(status: StatusCode) -> Result<Outcome, String> {
    match status.as_u16() {
        200..300 => Ok(Outcome::Committed),
        400 | 413 | 414 | 422 => Ok(Outcome::Refused(status.to_string())),
        300..400 => Err(format!("{status}, and no redirect is followed; give the `url` that it leads to")),
        401 | 403 | 404 | 405 | 410 | 415 => Err(format!("{status}; check the `url` and the headers")),
        _ => Err(status.to_string()),
    }
}

#[doc(hidden)]
impl<T: Record> Destination for WebhookSink<T> {
    type Record = T;
    type Connection = Client;

    fn encode(&mut self, record: &T, ahead: &mut WriteAhead) -> Fallible {
        let values: Vec<_> = self.parameters.iter().flatten().map(|text_of| text_of(record)).collect();
        ahead.push(|out| {
            serde_json::to_writer(&mut *out, &values)?;
            out.push(b'\n');
            (self.body)(record, out)
        })
    }

    /// The job's id is stored with the records, since a job that starts from a savepoint has another.
    fn layout(&self, context: &SinkContext) -> String {
        format!("{VERSION}{} {}", context.job_id(), context.step())
    }

    fn check_start(&self, _: &SinkStart) -> Fallible {
        match self.parameters.iter().position(Option::is_none) {
            Some(place) => {
                Err(WebhookError::Unfilled { name: self.address.placeholders()[place].clone() }.boxed())
            }
            None => Ok(self.tls.client(self.time_limit.to_duration()).map(drop)?),
        }
    }

    fn connect(&self, _: &SinkContext) -> Fallible<(Client, Option<Marker>)> {
        Ok((self.tls.client(self.time_limit.to_duration())?, None))
    }

    fn write(&self, client: &mut Client, transaction: &mut Transaction<'_>) -> Fallible<Outcome> {
        let mut posts = Vec::new();
        while let Some(record) = transaction.next_record()?.map(<[u8]>::to_vec) {
            if !transaction.layout().starts_with(VERSION) {
                return Err(WebhookError::NewerVersion.boxed());
            }
            let key = key_of(transaction.layout(), transaction.marker(), &record);
            posts.push(self.post(client, record, key));
        }
        let outcomes = flow_net::wait(futures::future::try_join_all(posts))?;
        Ok(outcomes.into_iter().find(|outcome| *outcome != Outcome::Committed).unwrap_or(Outcome::Committed))
    }

    fn on_refused(&self, record: &[u8], _: &str, reason: &str) -> Fallible {
        let body = split(record).map_or(record, |(_, body)| body);
        let body = String::from_utf8_lossy(&body[..body.len().min(800)])
            .escape_debug()
            .to_string()
            .replace("\\\"", "\"");
        let host = self.address.host.clone();
        if self.refused == Refused::Skip {
            tracing::warn!("skipping the record {body:.200}, which {host} does not take: {reason}");
            return Ok(());
        }
        Err(WebhookError::Refused { host, body, reason: reason.to_owned() }.boxed())
    }

    /// Each request has been tried several times already.
    fn should_reconnect(&self, _: &BoxError) -> bool {
        false
    }
}

/// The record is part of it, since a job whose older checkpoints were restored has other records at the same places.
fn key_of(layout: &str, place: Marker, record: &[u8]) -> String {
    format!(
        "{:032x}",
        xxhash_rust::xxh3::xxh3_128(&[format!("{layout} {place} ").as_bytes(), record].concat())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens_and_keeps_its_key() -> Fallible {
        assert_eq!(
            split(b"[\"a\\nb\"]\n{\"id\":1}\n"),
            Some((vec!["a\nb".to_owned()], &b"{\"id\":1}\n"[..]))
        );
        assert_eq!(
            key_of("1 8ef5 alerts", "v1-3-1-272".parse()?, b"[]\n{}"),
            "75ba870bb94ac4517b2a8c43cfad9646"
        );
        Ok(())
    }
}
