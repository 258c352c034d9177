//! The harnesses' own behaviour, and the crash simulation.

mod computation;
mod output;
mod simulation;
