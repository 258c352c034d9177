//! Suggestions for a name that is not known.

/// The end of a message about an unknown name: the nearest of `known`, or else all of them.
///
/// ```
/// assert_eq!(flow_core::did_you_mean("wehre", ["from", "where"]), "did you mean `where`?");
/// assert_eq!(flow_core::did_you_mean("x", ["from", "where"]), "expected one of `from`, `where`");
/// ```
pub fn did_you_mean<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    match nearest(name, &known) {
        Some(nearest) => format!("did you mean `{}`?", nearest.as_ref()),
        None if known.is_empty() => "there are none".to_owned(),
        None if known.len() > MOST_LISTED => format!("none of the {} is spelled like it", known.len()),
        None => {
            let all: Vec<_> = known.iter().map(|other| format!("`{}`", other.as_ref())).collect();
            format!("expected one of {}", all.join(", "))
        }
    }
}

/// A longer list would bury the message.
const MOST_LISTED: usize = 120;

/// The one of `known` that `name` is most likely a misspelling of, if any is near.
pub(crate) fn nearest<'a, S: AsRef<str>>(name: &str, known: &'a [S]) -> Option<&'a S> {
    let name: String = name.to_lowercase().chars().take(200).collect();
    let distance = |other: &S| strsim::osa_distance(&name, &other.as_ref().to_lowercase());
    let nearest = known.iter().min_by_key(|other| distance(other))?;
    (distance(nearest) <= name.len().max(nearest.as_ref().len()).div_ceil(3)).then_some(nearest)
}
