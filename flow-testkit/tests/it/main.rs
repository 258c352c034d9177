//! The harnesses' own behaviour, and the crash simulation.

mod computation;
mod contracts;
mod output;
mod simulation;
mod without_spec;
