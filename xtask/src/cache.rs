//! Where downloads are kept, and the variables that lead builds and tests there.

use std::path::PathBuf;

pub(crate) const VARIABLES: [&str; 7] = [
    "FLOW_DEBEZIUM",
    "FLOW_KAFKA",
    "FLOW_MINIO",
    "FLOW_POSTGRES",
    "FLOW_PYTHON",
    "FLOW_REGISTRY",
    "ROCKSDB_LIB_DIR",
];

/// Outside the clone, so that all clones share it.
pub(crate) fn cache() -> PathBuf {
    let from = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = from("XDG_CACHE_HOME")
        .or_else(|| Some(from("HOME")?.join(".cache")))
        .unwrap_or_else(std::env::temp_dir);
    let cache = from("FLOW_CACHE").unwrap_or_else(|| caches.join("flow"));
    std::path::absolute(&cache).unwrap_or(cache)
}
