//! The `flow` binary, and the conformance cases.

mod commands;
mod conformance;
mod crashes;
mod inspect;
mod job;
mod kafka;
mod meta;
mod repeats;
mod samples;
mod slots;
mod store;
mod upgrades;
mod watching;
