//! The `flow` binary, and the conformance cases.

mod bounds;
mod commands;
mod conformance;
mod connectors;
mod connid;
mod crashes;
mod inspect;
mod job;
mod kafka;
mod limits;
mod meta;
mod repeats;
mod samples;
mod slots;
mod sql;
mod sql_kafka;
mod store;
mod types;
mod upgrades;
mod watching;
