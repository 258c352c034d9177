//! Installs the system's packages.

use crate::command::{Failure, command, output, run, works};

const MANAGERS: [(&str, &str); 4] = [
    ("apt-get", "apt-get update && apt-get install -y --no-install-recommends"),
    ("dnf", "dnf install -y"),
    ("pacman", "pacman -S --noconfirm"),
    ("apk", "apk add"),
];

/// `packages` has their names for apt, dnf, pacman and apk. Without the rights, the error has the command.
pub(crate) fn install(what: &'static str, packages: [&str; 4]) -> Result<(), Failure> {
    let Some(((_, install), packages)) =
        MANAGERS.into_iter().zip(packages).find(|((manager, _), _)| works(manager, &["--version"]))
    else {
        return Err(Failure::Missing {
            what,
            command: format!("(your system's command to install what Debian calls {})", packages[0]),
        });
    };
    let install = format!("{install} {packages}");
    if !is_root() {
        return Err(Failure::Missing { what, command: format!("sudo sh -c '{install}'") });
    }
    eprintln!("xtask: installing {what}: {install}");
    run(command("sh", &["-c", &install]).env("DEBIAN_FRONTEND", "noninteractive"))
}

pub(crate) fn is_root() -> bool {
    output(&mut command("id", &["-u"])).is_ok_and(|id| id.trim() == "0")
}

/// Installs a JDK and Maven, unless they are there.
pub(crate) fn java() -> Result<(), Failure> {
    if !works("javac", &["-version"]) {
        let names = ["default-jdk-headless", "java-latest-openjdk-devel", "jdk-openjdk", "openjdk21"];
        install("a JDK, version 17 or later", names)?;
    }
    if works("mvn", &["--version"]) { Ok(()) } else { install("Maven", ["maven"; 4]) }
}
