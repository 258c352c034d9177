//! Installs what builds and tests need, and writes `.cargo/local.toml` to point cargo at it.

use std::path::{Path, PathBuf};

use crate::cache::cache;
use crate::command::{Failure, command, run, works, workspace, write};
use crate::jars::{DEBEZIUM, KAFKA, REGISTRY};
use crate::{packages, python};

/// The version that the `rocksdb` crate bundles. Its bindings are made from those headers.
const ROCKSDB: &str = "11.8.1";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    Build,
    Broker,
    Tests,
}

pub(crate) fn setup(needs: Needs) -> Result<(), Failure> {
    // The bindings of RocksDB are generated with it.
    if !has_libclang() {
        packages::install("libclang", ["libclang-dev", "clang-devel", "clang", "clang-dev"])?;
    }
    if !works("make", &["--version"]) || !works("pkg-config", &["--exists", "libcurl", "openssl", "zlib"]) {
        let names = [
            "make pkg-config libcurl4-openssl-dev libssl-dev zlib1g-dev",
            "make pkgconf libcurl-devel openssl-devel zlib-devel",
            "make pkgconf curl openssl zlib",
            "bash make pkgconf curl-dev openssl-dev zlib-dev",
        ];
        packages::install("what librdkafka is built with", names)?;
    }
    if needs != Needs::Build {
        KAFKA.fetch()?;
    }
    let rocksdb = rocksdb();
    let (mut variables, mut flags) = (String::new(), String::new());
    if from_conda_forge(
        &format!("rocksdb={ROCKSDB}"),
        &rocksdb,
        &format!("lib/librocksdb.{}", std::env::consts::DLL_EXTENSION),
    ) {
        let libraries = rocksdb.join("lib").display().to_string();
        variables += &format!("ROCKSDB_LIB_DIR = {libraries:?}\n");
        let rpath = format!("[\"-C\", {:?}]", format!("link-arg=-Wl,-rpath,{libraries}"));
        flags = format!("\n[build]\nrustflags = {rpath}\nrustdocflags = {rpath}\n");
    } else {
        eprintln!(
            "xtask: no prebuilt RocksDB, so cargo will compile it, once for each profile. With micromamba or conda on the PATH, that long build is skipped."
        );
    }
    if needs == Needs::Tests {
        REGISTRY.fetch()?;
        DEBEZIUM.fetch()?;
        python::install()?;
        install_postgres()?;
        if !works("openssl", &["version"]) {
            packages::install("openssl, to make certificates with,", ["openssl"; 4])?;
        }
        [MINIO, CARGO_DENY, ACTIONLINT].iter().try_for_each(Tool::install)?;
        if !["chromium", "google-chrome", "chromium-browser"].iter().any(|name| works(name, &["--version"])) {
            packages::install("Chromium, for the test of the status page,", ["chromium"; 4])?;
        }
        if !works("sqlite3", &["--version"]) {
            packages::install("SQLite, to compare queries with,", ["sqlite3", "sqlite", "sqlite", "sqlite"])?;
        }
        if !works("script", &["--version"]) {
            packages::install(
                "script, for the test of the terminal,",
                ["bsdutils", "util-linux-script", "util-linux", "util-linux-misc"],
            )?;
        }
    }
    let installed = [
        ("FLOW_DEBEZIUM", DEBEZIUM.folder()),
        ("FLOW_KAFKA", KAFKA.folder()),
        ("FLOW_MINIO", MINIO.cached()),
        ("FLOW_POSTGRES", postgres().join("bin")),
        ("FLOW_PYTHON", python::program()),
        ("FLOW_REGISTRY", REGISTRY.runner()),
    ];
    for (name, path) in installed.into_iter().filter(|(_, path)| path.exists()) {
        variables += &format!("{name} = {:?}\n", path.display().to_string());
    }
    if needs == Needs::Tests
        && !(works("cargo", &["clippy", "--version"]) && works("cargo", &["fmt", "--version"]))
    {
        eprintln!("xtask: installing clippy and rustfmt");
        let missing = |_| Failure::Missing {
            what: "a toolchain with clippy and rustfmt",
            command: "rustup component add clippy rustfmt".to_owned(),
        };
        run(&mut command("rustup", &["component", "add", "clippy", "rustfmt"])).map_err(missing)?;
    }
    write(
        &workspace().join(".cargo/local.toml"),
        &format!(
            "# Written by `cargo xtask`.
[env]
{variables}{flags}"
        ),
    )
}

fn rocksdb() -> PathBuf {
    cache().join(format!("rocksdb-{ROCKSDB}"))
}

/// PostgreSQL refuses to run as root, and no other account can read root's own cache.
fn postgres() -> PathBuf {
    if packages::is_root() { PathBuf::from("/var/cache/flow") } else { cache() }.join("postgres")
}

fn install_postgres() -> Result<(), Failure> {
    if std::env::var_os("FLOW_POSTGRES").is_some_and(|folder| Path::new(&folder).join("postgres").exists())
        || from_conda_forge("postgresql=18", &postgres(), "bin/postgres")
    {
        return Ok(());
    }
    let command = format!(
        "micromamba create -y -p {} -c conda-forge postgresql    # or set FLOW_POSTGRES to the folder of its programs",
        postgres().display()
    );
    Err(Failure::Missing { what: "PostgreSQL, for its tests,", command })
}

/// The folder of the library, if `setup` has found one.
pub(crate) fn prebuilt_rocksdb() -> Option<PathBuf> {
    Some(rocksdb().join("lib")).filter(|libraries| libraries.exists())
}

/// A program that is on the `PATH`, or else comes from conda-forge.
pub(crate) struct Tool {
    what: &'static str,
    package: &'static str,
    name: &'static str,
}

const MINIO: Tool = Tool { what: "MinIO, for the tests of S3,", package: "minio-server", name: "minio" };
pub(crate) const CARGO_DENY: Tool =
    Tool { what: "cargo-deny, for the check of licences,", package: "cargo-deny", name: "cargo-deny" };

pub(crate) const ACTIONLINT: Tool =
    Tool { what: "actionlint, for the check of the workflows,", package: "actionlint", name: "actionlint" };
pub(crate) const MDBOOK: Tool =
    Tool { what: "mdBook, for the manual,", package: "mdbook=0.5", name: "mdbook" };
pub(crate) const PATCHELF: Tool =
    Tool { what: "patchelf, for the release archive,", package: "patchelf", name: "patchelf" };

impl Tool {
    fn cached(&self) -> PathBuf {
        cache().join(self.name).join("bin").join(self.name)
    }

    pub(crate) fn program(&self) -> String {
        if self.cached().exists() { self.cached().display().to_string() } else { self.name.to_owned() }
    }

    pub(crate) fn install(&self) -> Result<(), Failure> {
        let (Self { what, package, name }, prefix) = (self, cache().join(self.name));
        if works(&self.program(), &["--version"])
            || from_conda_forge(package, &prefix, &format!("bin/{name}"))
        {
            return Ok(());
        }
        let command = format!(
            "micromamba create -y -p {} -c conda-forge {package}    # or put {name} on the PATH",
            prefix.display()
        );
        Err(Failure::Missing { what, command })
    }
}

/// Says whether `proof` is there in the end.
fn from_conda_forge(package: &str, prefix: &Path, proof: &str) -> bool {
    if !prefix.join(proof).exists()
        && let Some(tool) =
            ["micromamba", "mamba", "conda"].into_iter().find(|tool| works(tool, &["--version"]))
    {
        eprintln!("xtask: installing {package} from conda-forge into {}", prefix.display());
        let arguments = [
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            package,
            "--prefix",
        ];
        if let Err(failure) = run(command(tool, &arguments).arg(prefix)) {
            eprintln!("xtask: {failure}");
        }
    }
    prefix.join(proof).exists()
}

fn has_libclang() -> bool {
    let children = |folder: &Path| {
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let is_named = |path: &Path, start: &str| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
    };
    let of_llvm = children(Path::new("/usr/lib"))
        .into_iter()
        .filter(|folder| is_named(folder, "llvm"))
        .map(|folder| folder.join("lib"));
    let mut folders =
        ["/usr/lib", "/usr/lib64", "/usr/local/lib"].map(PathBuf::from).into_iter().chain(of_llvm);
    // The unversioned name comes with the development package, and so with clang's own headers.
    cfg!(target_os = "macos")
        || std::env::var_os("LIBCLANG_PATH").is_some()
        || folders.any(|folder| folder.join("libclang.so").exists())
}
