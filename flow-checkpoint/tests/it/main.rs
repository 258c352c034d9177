//! The coordinator's decisions, the chain of manifests, and the batching sink.

mod batching;
mod chain;
mod coordinator;
