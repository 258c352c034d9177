//! Collects the licences of all that is in the binary and beside it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::command::{Failure, cargo_command, command, copy, output, read, write};
use crate::setup::prebuilt_rocksdb;

const INTRODUCTION: &str = "\
Flow is built with the following. The licence texts that each comes with are in the folder of its name.
The libraries in ../lib are unchanged copies. Their source is that of the named package and version.

";

/// The C++ runtime is under this licence, with an exception. Its package has only the exception's text.
const GPL: &str = "/usr/share/common-licenses/GPL-3";

pub(super) fn collect(folder: &Path, host: &str, libraries: &[PathBuf]) -> Result<(), Failure> {
    let lines = [of_crates(folder, host)?, of_libraries(folder, libraries)?].concat();
    write(&folder.join("README"), &format!("{INTRODUCTION}{}\n", lines.join("\n")))
}

fn parse(text: &str, path: &Path) -> Result<Value, Failure> {
    serde_json::from_str(text).map_err(|error| Failure::Read { path: path.to_owned(), source: error.into() })
}

fn field<'a>(package: &'a Value, name: &str) -> &'a str {
    package[name].as_str().unwrap_or_default()
}

fn of_crates(folder: &Path, host: &str) -> Result<Vec<String>, Failure> {
    let tree = ["tree", "--locked", "--package=flow-cli", "--edges=normal,no-proc-macro", "--prefix=none"];
    let tree = output(&mut cargo_command(&tree))?;
    let linked: BTreeSet<Vec<_>> = tree.lines().map(|line| line.split(' ').take(2).collect()).collect();
    let metadata = ["metadata", "--locked", "--format-version=1", "--filter-platform", host];
    let metadata = parse(&output(&mut cargo_command(&metadata))?, Path::new("Cargo.lock"))?;
    let mut lines = Vec::new();
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let (name, version) = (field(package, "name"), field(package, "version"));
        if !package["source"].is_null() && linked.contains(&vec![name, &format!("v{version}")]) {
            let source = Path::new(field(package, "manifest_path")).with_file_name("");
            copy_texts(&source, &folder.join(format!("{name}-{version}")))?;
            lines.push(format!("{name} {version}: {}", field(package, "license")));
        }
    }
    Ok(lines)
}

/// It also looks below the top, where a crate keeps the C library that it compiles.
fn copy_texts(from: &Path, to: &Path) -> Result<(), Failure> {
    let named = r".*/\(licen[cs]e\|copying\|notice\)[^/]*";
    let found =
        output(command("find", &[".", "-maxdepth", "4", "-type", "f", "-iregex", named]).current_dir(from))?;
    found.lines().try_for_each(|path| copy(&from.join(path), &to.join(path)))
}

fn of_libraries(folder: &Path, libraries: &[PathBuf]) -> Result<Vec<String>, Failure> {
    let prefix = prebuilt_rocksdb().map(|libraries| libraries.with_file_name(""));
    let mut lines = BTreeSet::new();
    for library in libraries {
        lines.insert(match prefix.as_deref().filter(|prefix| library.starts_with(prefix)) {
            Some(prefix) => of_conda_package(folder, prefix, library)?,
            None => of_debian_package(folder, library)?,
        });
    }
    Ok(lines.into_iter().collect())
}

fn of_conda_package(folder: &Path, prefix: &Path, library: &Path) -> Result<String, Failure> {
    let entry = format!("\"lib/{}\"", library.file_name().unwrap_or_default().display());
    let records =
        output(command("grep", &["-rlF", "--include=*.json", &entry]).arg(prefix.join("conda-meta")))?;
    let record = Path::new(records.lines().next().unwrap_or_default());
    let package = parse(&read(record)?, record)?;
    let (name, version, licence) =
        (field(&package, "name"), field(&package, "version"), field(&package, "license"));
    let to = folder.join(format!("{name}-{version}"));
    if licence.contains("GCC-exception") {
        copy(&prefix.join("share/licenses"), &to)?;
        copy(Path::new(GPL), &to.join("GPL-3"))?;
    } else {
        copy(&Path::new(field(&package, "extracted_package_dir")).join("info/licenses"), &to)?;
    }
    Ok(format!("{name} {version}, as built by conda-forge: {licence}"))
}

fn of_debian_package(folder: &Path, library: &Path) -> Result<String, Failure> {
    let pattern = format!("*/{}", library.file_name().unwrap_or_default().display());
    let owners = output(&mut command("dpkg-query", &["--search", &pattern]))?;
    let name = owners.split(':').next().unwrap_or_default();
    let version = output(&mut command("dpkg-query", &["--show", "--showformat=${Version}", name]))?;
    copy(&Path::new("/usr/share/doc").join(name).join("copyright"), &folder.join(name).join("copyright"))?;
    Ok(format!("{name} {version}, from the system that built the archive"))
}
