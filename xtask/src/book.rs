//! Builds the manual as a web site.

use crate::command::{Failure, command, run, target};
use crate::setup::MDBOOK;

pub(crate) fn book() -> Result<(), Failure> {
    MDBOOK.install()?;
    run(command(&MDBOOK.program(), &["build", "--dest-dir"]).arg(target().join("book")))
}
