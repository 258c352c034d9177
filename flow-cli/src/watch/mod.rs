//! Shows a running job: on the terminal, and over HTTP.

mod drawing;
mod event_time;
mod findings;
mod http;
mod layout;
mod page;
mod progress;
mod rates;
mod reports;
mod tables;
mod view;

pub(crate) use http::Listener;
pub(crate) use progress::Progress;
pub(crate) use reports::Reports;
