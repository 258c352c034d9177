//! The records of one side of a join, for one key.

use flow_core::{Computation, Data, Fallible, KeyContext, MapState, Setup, Span, Timestamp};
use serde::{Deserialize, Serialize};

use crate::change::{Digest, digest};

/// What is known of an input, which decides how cheaply its records can be kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// Any record may be added or taken back.
    #[default]
    Changes,
    /// Records are only added.
    Inserts,
    /// A key has one record at most, which is taken back before the next is added.
    Unique,
}

/// A record, how many copies of it there are, how many entries of the other side it matches, and when it was last added.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry<T>(pub(super) T, pub(super) u64, pub(super) u64, pub(super) Timestamp);

/// What adding or taking back a record did to its entry.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Applied {
    pub(super) id: Digest,
    /// Whether the entry was made or removed.
    pub(super) is_edge: bool,
    pub(super) matches: u64,
}

pub(super) struct Store<T> {
    pub(super) entries: MapState<Digest, Entry<T>>,
    input: Input,
    ttl: Option<Span>,
}

impl<T: Data> Store<T> {
    pub(super) fn new<C: Computation>(
        setup: &mut Setup<C>,
        name: &str,
        input: Input,
        ttl: Option<Span>,
    ) -> Fallible<Self> {
        setup.setting(name, format_args!("{input:?}"));
        Ok(Self { entries: setup.map(name)?, input, ttl })
    }

    /// Entries that were last added before this have expired.
    pub(super) fn horizon(&self, ctx: &KeyContext) -> Timestamp {
        self.ttl.map_or(Timestamp::MIN, |ttl| ctx.now() - ttl + Span::TICK)
    }

    /// None if a record is taken back that is not there.
    pub(super) fn apply(&self, record: &T, adds: bool, ctx: &mut KeyContext) -> Fallible<Option<Applied>> {
        let id = match self.input {
            Input::Changes => digest(record)?,
            Input::Inserts if adds => (0, self.entries.last(ctx)?.map_or(0, |(id, _)| id.1 + 1)),
            Input::Inserts => {
                return Err(crate::BadSetting {
                    what: "an input that takes records back",
                    wanted: "`Input::Changes`",
                }
                .into());
            }
            Input::Unique => (0, 0),
        };
        if self.ttl.is_some() {
            self.sweep(id, ctx)?;
        }
        if adds {
            let now = if self.ttl.is_some() { ctx.now() } else { Timestamp::default() };
            let Entry(_, copies, matches, added) =
                self.entries.or_insert_with(ctx, id, || Entry(record.clone(), 0, 0, now))?;
            (*copies, *added) = (*copies + 1, now);
            return Ok(Some(Applied { id, is_edge: *copies == 1, matches: *matches }));
        }
        let Some(Entry(_, copies, matches, _)) = self.entries.get_mut(ctx, &id)? else { return Ok(None) };
        *copies -= 1;
        let applied = Applied { id, is_edge: *copies == 0, matches: *matches };
        if applied.is_edge {
            self.entries.remove(ctx, &id)?;
        }
        Ok(Some(applied))
    }

    /// Removes a few expired entries for each that comes, so that a key which is never quiet still has a bound. Numbered ones
    /// expire in order, and a hash leads to a random place among the others.
    fn sweep(&self, id: Digest, ctx: &mut KeyContext) -> Fallible {
        let (horizon, from) = (self.horizon(ctx), if self.input == Input::Changes { id } else { (0, 0) });
        for _ in 0..4 {
            let Some((&expired, _)) =
                self.entries.ceiling(ctx, &from)?.filter(|(_, entry)| entry.3 < horizon)
            else {
                break;
            };
            self.entries.remove(ctx, &expired)?;
        }
        Ok(())
    }
}
