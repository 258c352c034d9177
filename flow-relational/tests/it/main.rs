//! Each operator against recomputing its result from scratch, and what no small input shows.

mod changelogs;
mod limits;
mod timed;
