//! The `flow` binary, and the conformance cases.

mod commands;
mod conformance;
mod crashes;
mod inspect;
mod job;
mod kafka;
mod meta;
mod samples;
mod slots;
mod upgrades;
mod watching;
