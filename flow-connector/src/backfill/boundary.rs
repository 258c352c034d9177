//! Where the files end, and so which of the live rows are new.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::{Error, ErrorKind, Fallible, Message, Timestamp, Value};
use serde::{Deserialize, Serialize};

/// Every file's position has an entry for each sequence in that file.
const MOST_SEQUENCES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
enum BoundaryError {
    #[error(
        "a row has no value in `by`, so it is not known whether the files have it; choose a column that every row has"
    )]
    Null,
    #[error(
        "`per` has more than {MOST_SEQUENCES} values; it should be a column such as the topic's partition"
    )]
    TooManySequences,
}

type ValueOf<T> = Arc<dyn Fn(&T) -> Value + Send + Sync>;

/// How a [`Backfill`](super::Backfill) tells the live records that the files have too from those that are new.
#[must_use]
pub struct Boundary<T> {
    by: Option<ValueOf<T>>,
    per: Option<ValueOf<T>>,
    until: Option<Value>,
}

flow_core::debug_by_name!(<T> for Boundary<T>);

impl<T> Boundary<T> {
    /// The live source has nothing that the files have, so all of both is read.
    pub fn no_overlap() -> Self {
        Self { by: None, per: None, until: None }
    }

    /// The files have every record up to their greatest value of `by`, such as an offset or a rising id. The live records after
    /// that are new.
    pub fn by<V: Into<Value>>(by: impl Fn(&T) -> V + Send + Sync + 'static) -> Self {
        Self { by: Some(Arc::new(move |record| by(record).into())), ..Self::no_overlap() }
    }

    /// Keeps an end for each value of `per`, as offsets need one for each partition.
    pub fn per<V: Into<Value>>(self, per: impl Fn(&T) -> V + Send + Sync + 'static) -> Self {
        Self { per: Some(Arc::new(move |record| per(record).into())), ..self }
    }

    /// Takes the records before this value of `by` from the files, and the others from the live source. This suits a time, by which
    /// records are not strictly in order.
    pub fn until(self, value: impl Into<Value>) -> Self {
        Self { until: Some(value.into()), ..self }
    }

    /// Whether a record of the files counts. If so, it is noted in `ends`.
    pub(super) fn takes_old(&self, message: &Message<T>, ends: &mut Ends) -> Fallible<bool> {
        let rank = self.rank(&message.value)?;
        if self.until.as_ref().is_some_and(|until| rank >= *until) {
            return Ok(false);
        }
        ends.note(self.sequence(&message.value), End { rank, time: message.time }).map(|()| true)
    }

    pub(super) fn takes_live(&self, record: &T, ends: &Ends) -> Fallible<bool> {
        let rank = self.rank(record)?;
        Ok(match &self.until {
            _ if self.by.is_none() => true,
            Some(until) => rank >= *until,
            None => ends.0.get(&self.sequence(record)).is_none_or(|end| rank > end.rank),
        })
    }

    /// The end of the files and the value of a live record, if both count records and there is room for others between them.
    pub(super) fn gap_before(&self, record: &T, ends: &Ends) -> Option<(i64, i64)> {
        let end =
            ends.0.get(&self.sequence(record)).filter(|_| self.per.is_some() && self.until.is_none())?;
        match (&end.rank, self.rank(record).ok()?) {
            // The end of a transaction takes an offset too.
            (&Value::Int64(last), Value::Int64(next)) if next.saturating_sub(last) > 2 => Some((last, next)),
            _ => None,
        }
    }

    fn rank(&self, record: &T) -> Fallible<Value> {
        match self.by.as_ref().map(|by| by(record)) {
            Some(Value::Null) => Err(Error::new(ErrorKind::Input, BoundaryError::Null).into()),
            rank => Ok(rank.unwrap_or_default()),
        }
    }

    fn sequence(&self, record: &T) -> Value {
        self.per.as_ref().map(|per| per(record)).unwrap_or_default()
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct End {
    rank: Value,
    time: Timestamp,
}

/// For each sequence, the greatest value of `by` and the latest event time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Ends(BTreeMap<Value, End>);

impl Ends {
    fn note(&mut self, sequence: Value, new: End) -> Fallible {
        let end = self.0.entry(sequence).or_insert_with(|| new.clone());
        end.time = end.time.max(new.time);
        if new.rank > end.rank {
            end.rank = new.rank;
        }
        match self.0.len() > MOST_SEQUENCES {
            true => Err(Error::invalid(BoundaryError::TooManySequences).into()),
            false => Ok(()),
        }
    }

    pub(super) fn add(&mut self, other: &Self) -> Fallible {
        other.0.iter().try_for_each(|(sequence, end)| self.note(sequence.clone(), end.clone()))
    }

    /// The event time that every sequence has reached.
    pub(super) fn time(&self) -> Timestamp {
        self.0.values().map(|end| end.time).min().unwrap_or(Timestamp::MIN)
    }
}
