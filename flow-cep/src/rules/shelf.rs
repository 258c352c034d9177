//! Keeps a worker's [`Book`] in step with the rules that have been sent, and says how each is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flow_core::{
    BadRow, BroadcastChange, BroadcastState, Computation, Data, Fallible, KeyContext, Result, RuleStatus,
    Setup, Timestamp, WorkerState,
};

use super::Rule;
use super::book::{Book, Version};
use super::switched_off::{Overrun, SwitchedOff};
use crate::PatternError;

/// An id is a label of metrics.
const LONGEST_ID: usize = 200;
/// The status page lists so many refusals, each with so many characters.
const KEPT_REFUSALS: usize = 100;
const LONGEST_CAUSE: usize = 500;

pub(super) type Compile<R, T, O, S> = Box<dyn Fn(&R) -> Fallible<Rule<T, O, S>> + Send>;
type Compiled<T, O, S> = std::result::Result<Arc<Rule<T, O, S>>, String>;

/// Whether a rule may have this id.
pub fn check_rule_id(id: &str) -> std::result::Result<(), PatternError> {
    let fault = "needs an id of 1 to 200 bytes to be a rule";
    if (1..=LONGEST_ID).contains(&id.len()) { Ok(()) } else { Err(PatternError::Whole { fault }) }
}

pub(super) struct Shelf<R, T, O, S> {
    sent: BroadcastState<String, R>,
    compile: Compile<R, T, O, S>,
    /// By number. One that was fine when it was sent fails only after the job has been changed.
    compiled: BTreeMap<u64, Compiled<T, O, S>>,
    pub(super) book: Book<T, O, S>,
    /// How many rules had been switched off when the book was made. None once a rule has been sent since.
    book_is_of: Option<usize>,
    switched_off: Arc<SwitchedOff>,
    own_overruns: WorkerState<Overrun>,
    /// By id.
    refusals: BTreeMap<String, String>,
    /// The first worker stores them, so that they still show after a restart.
    stored_refusals: WorkerState<(String, String)>,
    /// The numbers of the versions whose conditions or `select` have failed on some event.
    failing: BTreeSet<u64>,
    matches: BTreeMap<String, u64>,
}

/// A bad row that names its rule. `record` is what it is about, unless `error` has said.
pub(super) fn blame(
    id: &str,
    error: &(dyn std::error::Error + 'static),
    record: &impl serde::Serialize,
) -> BadRow {
    let position = format!("rule `{id:.LONGEST_ID$}`");
    match error.downcast_ref::<BadRow>() {
        Some(row) if row.position.is_empty() => BadRow::new(position, &row.error, &row.raw),
        Some(row) => BadRow::new(position, row, &row.raw),
        None => BadRow::of_record(position, error, record),
    }
}

impl<R: Data, T, O, S: Clone + Default> Shelf<R, T, O, S> {
    pub(super) fn declare<C: Computation>(
        setup: &mut Setup<C>,
        name: &str,
        compile: Compile<R, T, O, S>,
    ) -> Result<Self> {
        Ok(Self {
            sent: setup.broadcast(name)?,
            compile,
            compiled: BTreeMap::new(),
            book: Book::new(BTreeMap::new()),
            book_is_of: None,
            switched_off: setup.shared(),
            own_overruns: setup.worker_state("switched off")?,
            refusals: BTreeMap::new(),
            stored_refusals: setup.worker_state("refused")?,
            failing: BTreeSet::new(),
            matches: BTreeMap::new(),
        })
    }

    /// Takes up what was stored, and reports the rules that this version of the job cannot run.
    pub(super) fn open(&mut self, ctx: &mut KeyContext) -> Fallible {
        self.refresh(ctx);
        self.refusals.extend(self.stored_refusals.items(ctx).iter().cloned());
        let overruns = self.own_overruns.items(ctx);
        overruns.retain(|overrun| self.compiled.contains_key(&overrun.number));
        overruns.iter().for_each(|overrun| self.switched_off.add(overrun.clone()));
        let mut unfit = Vec::new();
        for version in self.sent.versions(ctx).into_iter().filter(|_| ctx.runtime().subtask() == 0) {
            if let Err(cause) = &self.compiled[&version.number] {
                tracing::error!(step = ctx.runtime().task_name(), "rule `{}`: {cause}", version.key);
                unfit.push(BadRow::of_record(format!("rule `{}`", version.key), cause, version.value));
            }
        }
        unfit.into_iter().try_for_each(|row| ctx.reject(row))
    }

    /// Refuses a rule that cannot be run, so that the version before it stays.
    pub(super) fn admit(&mut self, change: BroadcastChange<'_>, ctx: &mut KeyContext) -> Fallible {
        let Some((id, sent)) = self.sent.entry_in(change) else { return Ok(()) };
        let is_first = ctx.runtime().subtask() == 0;
        self.refusals.remove(id);
        self.stored_refusals.items(ctx).retain(|(refused, _)| refused != id);
        check_rule_id(id).map_err(|error| blame(id, &error, sent))?;
        if let Some(Err(error)) = sent.as_ref().map(&self.compile) {
            let row = blame(id, &*error, sent);
            if self.refusals.len() >= KEPT_REFUSALS
                && let Some((forgotten, _)) = self.refusals.pop_first()
            {
                self.stored_refusals.items(ctx).retain(|(refused, _)| *refused != forgotten);
            }
            let cause = format!("its last version was refused: {:.LONGEST_CAUSE$}", row.error);
            if is_first {
                tracing::error!(step = ctx.runtime().task_name(), "rule `{id}`: {cause}");
                self.stored_refusals.items(ctx).push_back((id.clone(), cause.clone()));
            }
            self.refusals.insert(id.clone(), cause);
            return Err(row.into());
        }
        if is_first && sent.is_none() {
            // A misspelt `rule` reads as null too, so a removal must not pass unseen.
            tracing::info!(
                step = ctx.runtime().task_name(),
                "rule `{id}` is removed, since it was sent as null"
            );
        }
        self.book_is_of = None;
        Ok(())
    }

    #[inline]
    pub(super) fn refresh(&mut self, ctx: &KeyContext) {
        if self.book_is_of != Some(self.switched_off.additions()) {
            self.make_book(ctx);
        }
    }

    #[cold]
    fn make_book(&mut self, ctx: &KeyContext) {
        self.book_is_of = Some(self.switched_off.additions());
        let (mut known, mut versions) = (std::mem::take(&mut self.compiled), BTreeMap::new());
        for sent in self.sent.versions(ctx) {
            let unfit = |error: flow_core::BoxError| {
                format!(
                    "it is switched off, as it does not fit the job now: {}",
                    blame("", &*error, &()).error
                )
            };
            let compile = || (self.compile)(sent.value).map(Arc::new).map_err(unfit);
            let compiled = known.remove(&sent.number).unwrap_or_else(compile);
            if let Ok(rule) = &compiled {
                let overrun = self.switched_off.of(sent.key, sent.number);
                let times = sent.from..overrun.map_or(sent.until, |overrun| overrun.at.min(sent.until));
                versions.insert(sent.number, Version { id: sent.key.clone(), times, rule: rule.clone() });
            }
            self.compiled.insert(sent.number, compiled);
        }
        self.book = Book::new(versions);
        let counts = self.book.versions.values().filter_map(|version| self.matches.remove_entry(&version.id));
        self.matches = counts.collect();
        self.failing.retain(|number| self.compiled.contains_key(number));
    }

    /// The book goes on as it is until the next refresh.
    pub(super) fn switch_off(&self, overrun: Overrun, ctx: &mut KeyContext) {
        tracing::error!(step = ctx.runtime().task_name(), "rule `{}`: {}", overrun.id, overrun.cause);
        self.switched_off.add(overrun.clone());
        self.own_overruns.items(ctx).push_back(overrun);
    }

    pub(super) fn count_failure(&mut self, number: u64) {
        self.failing.insert(number);
    }

    pub(super) fn count_match(&mut self, id: &str) {
        match self.matches.get_mut(id) {
            Some(count) => *count += 1,
            None => drop(self.matches.insert(id.to_owned(), 1)),
        }
    }

    pub(super) fn status(&mut self, ctx: &KeyContext) -> Vec<RuleStatus> {
        self.refresh(ctx);
        let mut all = BTreeMap::new();
        let is_over = |until| until <= ctx.last_watermark() && until != Timestamp::MAX;
        // The versions of an id come in order, so the newest stays.
        for sent in self.sent.versions(ctx).into_iter().filter(|sent| !is_over(sent.until)) {
            let mut status = RuleStatus::new(sent.key);
            let overrun = self.switched_off.of(sent.key, sent.number).map(|overrun| overrun.cause);
            status.fault = overrun.or_else(|| self.compiled.get(&sent.number)?.as_ref().err().cloned());
            status.is_in_force = status.fault.is_none();
            // The error may quote the row, which is private.
            let failure = self
                .failing
                .contains(&sent.number)
                .then(|| "it has failed on some rows; `errors` has them".to_owned());
            status.fault = status.fault.or(failure);
            let begins = Some(sent.from).filter(|&from| from > ctx.last_watermark());
            status.applies_from =
                all.get(sent.key).map_or(begins, |earlier: &RuleStatus| earlier.applies_from);
            status.applies_until = Some(sent.until).filter(|&until| until != Timestamp::MAX);
            status.matches = self.matches.get(sent.key).copied().unwrap_or(0);
            all.insert(sent.key, status);
        }
        for (id, refusal) in &self.refusals {
            all.entry(id).or_insert_with(|| RuleStatus::new(id)).fault = Some(refusal.clone());
        }
        all.into_values().collect()
    }
}
