//! State through its public face: the harness, the processor, and the example.

mod backends;
mod parts;
mod processor;
