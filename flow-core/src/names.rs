//! The names of states and types, and the numbers under which names are stored.

/// The number under which a state or a timer stream is stored.
pub fn name_id(kind: &str, name: &str) -> u32 {
    stable_hash(&format!("{kind}:{name}")) as u32
}

/// A hash that is the same on every machine and in every release, and so may be stored.
pub fn stable_hash(text: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(text.as_bytes())
}

/// A state's name is the same with or without a leading slash.
pub fn state_name(name: &str) -> &str {
    name.strip_prefix('/').unwrap_or(name)
}

/// A type's name without its paths, for messages. It is never stored.
pub fn short_type_name<T: ?Sized>() -> String {
    let is_boundary = |c: char| !(c.is_alphanumeric() || c == '_' || c == ':');
    let parts = std::any::type_name::<T>().split_inclusive(is_boundary);
    parts.map(|part| part.rsplit("::").next().unwrap_or(part)).collect()
}
