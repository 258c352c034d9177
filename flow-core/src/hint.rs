//! Suggestions for a name that is not known.

/// The end of a message about an unknown name: the nearest of `known`, or else all of them.
///
/// ```
/// assert_eq!(flow_core::did_you_mean("wehre", ["from", "where"]), "did you mean `where`?");
/// assert_eq!(flow_core::did_you_mean("x", ["from", "where"]), "expected one of `from`, `where`");
/// ```
pub fn did_you_mean<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let name: String = name.to_lowercase().chars().take(200).collect();
    let distance = |other: &S| strsim::osa_distance(&name, &other.as_ref().to_lowercase());
    match known.iter().min_by_key(|other| distance(other)) {
        None => "there are none".to_owned(),
        Some(nearest) if distance(nearest) <= name.len().max(nearest.as_ref().len()).div_ceil(3) => {
            format!("did you mean `{}`?", nearest.as_ref())
        }
        Some(_) => {
            let all: Vec<_> = known.iter().map(|other| format!("`{}`", other.as_ref())).collect();
            format!("expected one of {}", all.join(", "))
        }
    }
}
