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
mod live;
mod meta;
mod page;
mod repeats;
mod resizing;
mod rules;
mod samples;
mod silence;
mod slots;
mod sql;
mod sql_kafka;
mod store;
mod types;
mod upgrades;
mod watching;
