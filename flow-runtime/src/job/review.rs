//! The verdicts on a checkpoint's parts, as a start or a dry run reaches them.

use flow_core::{Error, Result};

use crate::error::{Change, Refusal};

/// What a start does with one part of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes on from what is stored.
    Kept,
    /// Nothing is stored for it.
    New,
    /// It goes on in another way.
    Changed,
    /// What is stored is given up, as the user has allowed.
    Dropped,
    /// It keeps the job from starting.
    Refused,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Kept => "kept",
            Self::New => "new",
            Self::Changed => "changed",
            Self::Dropped => "dropped",
            Self::Refused => "refused",
        })
    }
}

/// One line of what [`Pipeline::dry_run`](crate::Pipeline::dry_run) found.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Finding {
    /// What happens.
    pub verdict: Verdict,
    /// To which step, or `STEP/STATE`.
    pub name: String,
    /// Why, in words for people.
    pub detail: String,
}

/// Collects findings. It goes on past a refusal, so that a dry run can list them all.
pub(crate) struct Review<'a> {
    may_drop: &'a [String],
    findings: Vec<Finding>,
    first_refusal: Option<Error>,
}

impl<'a> Review<'a> {
    pub(crate) fn new(may_drop: &'a [String]) -> Self {
        Self { may_drop, findings: Vec::new(), first_refusal: None }
    }

    /// Whether the user has agreed to lose `name`, which is `step` or one of its states.
    pub(super) fn may_drop(&self, step: &str, name: &str) -> bool {
        self.may_drop.iter().any(|agreed| agreed == step || agreed == name)
    }

    /// Notes a change that cannot keep what is stored under `name`.
    pub(super) fn drop_or_refuse(&mut self, step: &str, name: &str, change: Change) {
        if self.may_drop(step, name) {
            self.note(Verdict::Dropped, name, change);
        } else {
            self.refuse(Error::invalid(Refusal { name: name.to_owned(), change }).in_step(step));
        }
    }

    pub(crate) fn refuse(&mut self, error: Error) {
        let name = error.step().unwrap_or_default();
        let story = error.to_string();
        self.note(Verdict::Refused, name, story.trim_start_matches(&format!("step `{name}`: ")));
        self.first_refusal.get_or_insert(error);
    }

    pub(super) fn note(&mut self, verdict: Verdict, name: &str, detail: impl ToString) {
        self.findings.push(Finding { verdict, name: name.to_owned(), detail: detail.to_string() });
    }

    pub(super) fn has_judged(&self, name: &str) -> bool {
        self.findings.iter().any(|finding| finding.name == name && finding.verdict >= Verdict::Dropped)
    }

    /// Fails with the first refusal.
    pub(crate) fn check(&mut self) -> Result<()> {
        self.first_refusal.take().map_or(Ok(()), Err)
    }

    /// Logs what a start is about to do differently.
    pub(super) fn tell(&self) {
        for Finding { verdict, name, detail } in &self.findings {
            match verdict {
                Verdict::Dropped => {
                    tracing::warn!("dropping what is stored for `{name}`, as asked: {detail}")
                }
                Verdict::Changed => tracing::info!("`{name}`: {detail}"),
                _ => {}
            }
        }
    }

    pub(crate) fn into_findings(mut self) -> Vec<Finding> {
        self.findings.sort();
        self.findings.dedup();
        self.findings
    }
}
