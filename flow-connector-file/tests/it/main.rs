//! The file source and sink, on real files.

mod contracts;
mod reading;
mod rotation;
mod round_trip;
mod writing;
