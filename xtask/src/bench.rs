//! Builds the benchmark's engines, and runs it.

use crate::command::{Failure, cargo, command, run, workspace};

pub(crate) fn bench(options: &[&str]) -> Result<(), Failure> {
    let (build, target) = (["build", "--release", "--locked", "--package"], workspace().join("target"));
    // The limit is built for this processor, and Flow for any.
    let native = [
        "bench-limit",
        "--target-dir=target/limit",
        "--config=build.rustflags=['-Ctarget-cpu=native']",
        "--config=profile.release.panic='abort'",
    ];
    cargo(&[&build[..], &native].concat())?;
    cargo(&[&build[..], &["flow-cli", "--package", "flow-bench", "--target-dir=target"]].concat())?;
    let mut compare = command(&target.join("release/compare").to_string_lossy(), options);
    run(compare
        .arg("--cache")
        .arg(crate::cache::cache().join("bench"))
        .arg("--limit")
        .arg(target.join("limit/release/bench-limit")))
}
