//! The coordinator's decisions, the chain of manifests, and the batching sink.

mod chain;
mod coordinator;
