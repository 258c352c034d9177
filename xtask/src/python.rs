//! The Python clients that tests compare Flow with, and the checks of the scripts that drive them.

use std::path::PathBuf;

use crate::cache::cache;
use crate::command::{Failure, command, read, run, works, workspace, write};
use crate::packages;

const PEERS: &str = "flow-testkit/peers";

pub(crate) fn program() -> PathBuf {
    cache().join("python/bin/python")
}

fn python(arguments: &[&str]) -> Result<(), Failure> {
    run(command(&program().to_string_lossy(), arguments).current_dir(workspace().join(PEERS)))
}

pub(crate) fn install() -> Result<(), Failure> {
    let wanted = read(&workspace().join(PEERS).join("requirements.txt"))?;
    let installed = cache().join("python/installed.txt");
    if read(&installed).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    if !works("python3", &["-c", "import ensurepip"]) {
        packages::install("Python, with venv,", ["python3-venv", "python3", "python", "python3"])?;
    }
    eprintln!("xtask: installing Python clients into {}", cache().join("python").display());
    run(command("python3", &["-m", "venv"]).arg(cache().join("python")))?;
    python(&["-m", "pip", "install", "--quiet", "--requirement", "requirements.txt"])?;
    write(&installed, &wanted)
}

pub(crate) fn lint() -> Result<(), Failure> {
    python(&["-m", "ruff", "format", "--check", "--no-cache", "."])?;
    python(&["-m", "ruff", "check", "--no-cache", "."])?;
    python(&["-m", "mypy", "--cache-dir", &cache().join("python/mypy").to_string_lossy(), "."])
}
