//! Puts the shared libraries that the binary needs beside it.

use std::path::{Path, PathBuf};

use crate::command::{Failure, command, copy, output, run};
use crate::setup::{PATCHELF, prebuilt_rocksdb};

const C_RUNTIME: [&str; 6] = ["ld-linux", "libc.so", "libdl.so", "libm.so", "libpthread.so", "librt.so"];
const CPP_RUNTIME: [&str; 2] = ["libgcc_s.so", "libstdc++.so"];

/// Copies them into `root/lib`, and has `root/bin/flow` look there alone. Returns where they came from.
pub(super) fn bundle(root: &Path) -> Result<Vec<PathBuf>, Failure> {
    let binary = root.join("bin/flow");
    let bundled = beyond_the_system(&binary)?;
    for library in &bundled {
        copy(library, &root.join("lib").join(library.file_name().unwrap_or_default()))?;
    }
    // An RPATH, unlike a RUNPATH, also holds for the libraries' own dependencies, and comes before LD_LIBRARY_PATH.
    PATCHELF.install()?;
    run(command(&PATCHELF.program(), &["--force-rpath", "--set-rpath", "$ORIGIN/../lib"]).arg(&binary))?;
    let root = root.canonicalize().map_err(|source| Failure::Read { path: root.to_owned(), source })?;
    match beyond_the_system(&binary)?.into_iter().find(|library| !library.starts_with(&root)) {
        Some(library) => Err(Failure::NotBundled { library }),
        None => Ok(bundled),
    }
}

/// The prebuilt RocksDB needs a newer C++ runtime than most systems have, so the one that came with it counts too.
fn beyond_the_system(binary: &Path) -> Result<Vec<PathBuf>, Failure> {
    let is_named = |path: &Path, names: &[&str]| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        names.iter().any(|start| name.starts_with(start))
    };
    let is_prebuilt = |path: &Path| prebuilt_rocksdb().is_some_and(|folder| path.starts_with(folder));
    // Cargo points this variable at its own folders.
    let listing = output(command("ldd", &[]).arg(binary).env_remove("LD_LIBRARY_PATH"))?;
    let paths = listing.lines().filter_map(|line| line.split_once(" => ")?.1.split(" (0x").next());
    Ok(paths
        .map(PathBuf::from)
        .filter(|path| !is_named(path, &C_RUNTIME) && (!is_named(path, &CPP_RUNTIME) || is_prebuilt(path)))
        .collect())
}
