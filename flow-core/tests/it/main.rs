//! The vocabulary, and the computation model as a user's code meets it.

mod batching;
mod computations;
mod decimals;
mod reader;
mod state;
mod types;
mod vocabulary;
