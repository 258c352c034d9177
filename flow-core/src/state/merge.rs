//! Joins the parts of a value that was stored a piece at a time.

use std::sync::Arc;

use crate::Fallible;

/// How a later part of a value is joined to an earlier one, for [`Setup::merging_map`](crate::Setup::merging_map).
pub struct Merge<T> {
    #[expect(clippy::type_complexity, reason = "this type is its name")]
    merge: Arc<dyn Fn(&mut T, &T) -> Fallible + Send + Sync>,
    is_exact: bool,
}

crate::debug_by_name!(<T> for Merge<T>);

impl<T> Merge<T> {
    /// `merge` must give the same result wherever the value was cut into parts, as for a count.
    pub fn new(merge: impl Fn(&mut T, &T) -> Fallible + Send + Sync + 'static) -> Self {
        Self { merge: Arc::new(merge), is_exact: true }
    }

    /// One that is not exact, as for a sum of doubles, only joins the parts that an earlier version of the job has stored.
    #[must_use]
    pub fn exact(self, is_exact: bool) -> Self {
        Self { is_exact, ..self }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.is_exact
    }

    pub(crate) fn apply(&self, earlier: &mut T, later: &T) -> Fallible {
        (self.merge)(earlier, later)
    }
}
