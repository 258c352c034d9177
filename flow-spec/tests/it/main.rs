//! Documents: their spellings, their faults, and their expressions.

mod expressions;
mod faults;
mod spellings;
mod upgrades;
mod ytsaurus;
