//! Scripts and queries. The conformance cases, which need files, are among the tests of `flow-cli`.

mod mini_batches;
mod queries;
mod random_queries;
mod refusals;
mod scripts;
mod upgrades;
