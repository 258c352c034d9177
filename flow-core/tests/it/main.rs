//! The vocabulary, and the computation model as a user's code meets it.

mod batching;
mod computations;
mod reader;
mod state;
mod vocabulary;
