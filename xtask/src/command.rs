//! Runs other programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{file} uses `{item}`, which is hidden from users; publish it, or do without")]
    Privileged { file: String, item: String },
    #[error("modules need each other in a circle; move what they share into a module below them:\n{}", circles.join("\n"))]
    Circles { circles: Vec<String> },
    #[error("there is no such task\n{usage}")]
    Usage { usage: &'static str },
    #[error("`{command}` failed: {reason}")]
    Command { command: String, reason: String },
    #[error("{what} is needed, and cannot be installed from here. Run this, then try again:\n    {command}")]
    Missing { what: &'static str, command: String },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error(
        "the public API of `{name}` differs from api/{name}.txt:\n{lines}If this breaks no program, as CONTRIBUTING.md explains, run `cargo xtask api`."
    )]
    ApiChanged { name: &'static str, lines: String },
    #[error("the archive's binary still loads {} from outside the archive", library.display())]
    NotBundled { library: PathBuf },
    #[error("`{package}` must build without `{dependency}`, and does not")]
    NotIsolated { package: &'static str, dependency: &'static str },
}

pub(crate) fn workspace() -> PathBuf {
    // Read when run, not when built: a target folder may be shared between clones.
    let xtask = PathBuf::from(
        std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into()),
    );
    xtask.parent().unwrap_or(Path::new(".")).to_owned()
}

pub(crate) fn target() -> PathBuf {
    workspace().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub(crate) fn read(path: &Path) -> Result<String, Failure> {
    std::fs::read_to_string(path).map_err(|source| Failure::Read { path: path.to_owned(), source })
}

/// Each Rust file of the workspace, with its path from there.
pub(crate) fn rust_files() -> Result<Vec<(String, String)>, Failure> {
    let listing =
        output(&mut command("find", &[".", "-name", "target", "-prune", "-o", "-name", "*.rs", "-print"]))?;
    let paths = listing.lines().map(|path| path.trim_start_matches("./"));
    paths.map(|path| Ok((path.to_owned(), read(&workspace().join(path))?))).collect()
}

/// Makes any folders above it too.
pub(crate) fn write(path: &Path, text: &str) -> Result<(), Failure> {
    let written =
        path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(path, text));
    written.map_err(|source| Failure::Write { path: path.to_owned(), source })
}

/// Copies a file or a folder, and follows links. Makes any folders above `to`.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<(), Failure> {
    let made = to.parent().map_or(Ok(()), std::fs::create_dir_all);
    made.map_err(|source| Failure::Write { path: to.to_owned(), source })?;
    run(command("cp", &["--recursive", "--dereference", "--no-target-directory"]).args([from, to]))
}

/// A command in the workspace's folder.
pub(crate) fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(workspace());
    // Build scripts watch these, so passing on xtask's own would make plain cargo commands rebuild.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

fn failed(command: &Command, reason: impl ToString) -> Failure {
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect();
    Failure::Command { command: words.join(" "), reason: reason.to_string() }
}

pub(crate) fn run(command: &mut Command) -> Result<(), Failure> {
    let status = command.status().map_err(|error| failed(command, error))?;
    if status.success() { Ok(()) } else { Err(failed(command, status)) }
}

pub(crate) fn output(command: &mut Command) -> Result<String, Failure> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| failed(command, error))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(command, String::from_utf8_lossy(&output.stderr))),
    }
}

pub(crate) fn works(program: &str, arguments: &[&str]) -> bool {
    output(&mut command(program, arguments)).is_ok()
}

/// Cargo, with what `setup` has just written in place of what this process inherited.
pub(crate) fn cargo_command(arguments: &[&str]) -> Command {
    let mut cargo = command("cargo", arguments);
    for name in crate::cache::VARIABLES {
        if std::env::var(name).is_ok_and(|value| Path::new(&value).starts_with(crate::cache::cache())) {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub(crate) fn cargo(arguments: &[&str]) -> Result<(), Failure> {
    eprintln!("xtask: cargo {}", arguments.join(" "));
    run(&mut cargo_command(arguments))
}
