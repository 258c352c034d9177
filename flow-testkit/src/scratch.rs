//! A folder for one test's files.

use std::io;
use std::path::{Path, PathBuf};

use crate::TestOutput;

/// A temporary folder, removed when dropped.
#[derive(Debug)]
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// An empty one.
    pub fn new() -> io::Result<Self> {
        tempfile::Builder::new().prefix("flow-test-").tempdir().map(Self)
    }

    /// The path of `name` inside it.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command that runs in it, and keeps its temporary files there. `arguments` are split at white space.
    pub fn command(&self, program: &str, arguments: &str) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.path("")).env("TMPDIR", self.path(""));
        command
    }

    /// A command that runs in it one of the programs in a crate's `examples/`, which `cargo test` builds beside the tests.
    pub fn example(&self, name: &str) -> io::Result<std::process::Command> {
        let program = std::env::current_exe()?.with_file_name("../examples").join(name);
        if !program.exists() {
            return Err(io::Error::other(format!(
                "the example `{name}` is not built; run `cargo build --examples` first"
            )));
        }
        Ok(self.command(&program.to_string_lossy(), ""))
    }

    /// Writes a file, and any folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        let path = self.path(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(path, content)
    }

    /// Adds to the end of a file.
    pub fn append(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> io::Result<()> {
        io::Write::write_all(
            &mut std::fs::OpenOptions::new().append(true).create(true).open(self.path(name))?,
            content.as_ref(),
        )
    }

    /// The files below a folder, in order, by their paths from this one. A missing folder has none.
    pub fn files(&self, folder: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
        let entries = match self.path(&folder).read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = Vec::new();
        for entry in entries {
            let name = folder.as_ref().join(entry?.file_name());
            files.extend(if self.path(&name).is_dir() { self.files(name)? } else { vec![name] });
        }
        files.sort();
        Ok(files)
    }

    /// Copies a folder from anywhere to `name`.
    pub fn copy_in(&self, from: impl AsRef<Path>, name: impl AsRef<Path>) -> io::Result<()> {
        from.as_ref().read_dir()?.try_for_each(|entry| {
            let entry = entry?;
            let (path, name) = (entry.path(), name.as_ref().join(entry.file_name()));
            if path.is_dir() { self.copy_in(path, name) } else { self.write(name, std::fs::read(path)?) }
        })
    }

    /// The lines that a file sink has committed to a folder.
    pub fn committed(&self, folder: impl AsRef<Path>) -> io::Result<TestOutput<String>> {
        let mut lines = Vec::new();
        for file in self
            .files(folder)?
            .iter()
            .filter(|file| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-")))
        {
            lines.extend(std::fs::read_to_string(self.path(file))?.lines().map(str::to_owned));
        }
        Ok(lines.into())
    }
}
