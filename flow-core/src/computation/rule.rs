//! What a computation that runs rules says of each.

use crate::time::Timestamp;

/// One rule, for the metrics and the status page. Those ask for no login, so put nothing private here.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct RuleStatus {
    /// Its id.
    pub id: String,
    /// Whether some version of it is run, or will be once event time gets there.
    pub is_in_force: bool,
    /// The event time from which it applies, if no version of it has begun.
    pub applies_from: Option<Timestamp>,
    /// The event time at which it is removed, if that has yet to come.
    pub applies_until: Option<Timestamp>,
    /// Its matches in this run.
    pub matches: u64,
    /// Why it was switched off, why the last version that was sent was refused, or that it fails on some events.
    pub fault: Option<String>,
}

impl RuleStatus {
    /// A rule that is not in force, and has no matches.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            is_in_force: false,
            applies_from: None,
            applies_until: None,
            matches: 0,
            fault: None,
        }
    }
}
