//! The coordinator's decisions, the chain of manifests, and the checkpointer.

mod chain;
mod checkpointer;
mod coordinator;
