//! Builds the release archive: the binary that the benchmarks run, with all that it needs on another machine.

mod libraries;
mod licences;

use std::path::Path;

use crate::command::{Failure, cargo, command, copy, output, run, target, workspace, write};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each shell, and where it looks for completions below a prefix such as `/usr/local`.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/flow"),
    ("fish", "share/fish/vendor_completions.d/flow.fish"),
    ("zsh", "share/zsh/site-functions/_flow"),
];

/// What comes from the clone as it is, and its name in the archive.
const COPIED: [(&str, &str); 7] = [
    ("CHANGELOG.md", "CHANGELOG.md"),
    ("LICENSE-APACHE", "LICENSE-APACHE"),
    ("LICENSE-MIT", "LICENSE-MIT"),
    ("README.md", "README.md"),
    ("deploy", "deploy"),
    ("docs", "docs"),
    ("flow-examples/cookbook", "examples"),
];

pub(crate) fn build() -> Result<(), Failure> {
    cargo(&["build", "--release", "--locked", "--package", "flow-cli"])
}

pub(crate) fn dist() -> Result<(), Failure> {
    build()?;
    let host = output(&mut command("rustc", &["--print", "host-tuple"]))?;
    let name = format!("flow-{VERSION}-{}", host.trim());
    let folder = target().join("dist");
    run(command("rm", &["-rf"]).arg(&folder))?;

    let root = folder.join(&name);
    copy(&target().join("release/flow"), &root.join("bin/flow"))?;
    let bundled = libraries::bundle(&root)?;
    licences::collect(&root.join("licenses"), host.trim(), &bundled)?;
    write_help(&root)?;
    for (from, to) in COPIED {
        copy(&workspace().join(from), &root.join(to))?;
    }

    let archive = format!("{name}.tar.gz");
    let pack = ["--owner=0", "--group=0", "--mode=a+rX", "--sort=name", "-czf", &archive, &name];
    run(command("tar", &pack).current_dir(&folder))?;
    let checksum = output(command("sha256sum", &[&archive]).current_dir(&folder))?;
    write(&folder.join(format!("{archive}.sha256")), &checksum)?;
    eprintln!("xtask: wrote {}", folder.join(archive).display());
    run(command("rm", &["-rf"]).arg(&root))
}

/// The archive's own binary writes its completions and man pages, which also shows that it runs with no environment.
fn write_help(root: &Path) -> Result<(), Failure> {
    let flow = |arguments: &[&str]| {
        output(command(&root.join("bin/flow").to_string_lossy(), arguments).env_clear().current_dir(root))
    };
    for (shell, path) in COMPLETIONS {
        write(&root.join(path), &flow(&["completions", shell])?)?;
    }
    run(command("mkdir", &["-p", "share/man/man1"]).current_dir(root))?;
    flow(&["man", "share/man/man1"]).map(drop)
}
