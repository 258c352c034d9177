//! Live reads over HTTP: the door that `--live` opens in a job, and the client that `flow inspect` and `flow tap` use.
//!
//! A request is a `POST /live` with one question as JSON. Both ends are of one release, so this is no public format.

mod client;
mod door;
mod owners;
mod protocol;
mod taps;
mod token;

pub(crate) use client::Client;
pub(crate) use door::Door;
pub(crate) use owners::Owners;
pub(crate) use protocol::{Contents, Gathered, PATH, Question, TapRequest, Tapped};
pub(crate) use token::Token;
