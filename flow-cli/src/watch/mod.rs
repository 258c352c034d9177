//! Shows a running job: on the terminal, and over HTTP.

mod drawing;
mod findings;
mod http;
mod page;
mod progress;
mod rates;

pub(crate) use http::Listener;
pub(crate) use progress::Progress;
