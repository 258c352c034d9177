//! Builds the ConnId bundle. Its `pom.xml` also runs Checkstyle, and denies the compiler's warnings.

use crate::command::{Failure, command, run};
use crate::packages;

pub(crate) fn connid() -> Result<(), Failure> {
    packages::java()?;
    eprintln!("xtask: building target/flow-meta-connid.jar");
    run(&mut command("mvn", &["--quiet", "--batch-mode", "--file", "connid/pom.xml", "package"]))
}
