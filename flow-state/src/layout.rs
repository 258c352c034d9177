//! How state is laid out in a store. `docs/formats.md` describes it for readers of checkpoints.

use flow_core::engine::TimerEntry;
use flow_core::{Key, TimeDomain, Timestamp};

use crate::error::StateError;

/// The key group and part of the hash, which make sorting cheap whatever the keys have in common.
const PREFIX: usize = 6;
/// A state's id and a page's number.
const PAGE_SUFFIX: usize = 12;

const EVENT_TIMER: u8 = b'E';
const CLOCK_TIMER: u8 = b'C';
const STATE: u8 = b'S';
const PART: u8 = b'+';
pub(crate) const PAGE: u8 = b'P';

fn damaged() -> StateError {
    StateError::Damaged { what: "a key's record is malformed" }
}

pub(crate) fn sort_prefix(key: &Key, groups: u16) -> u64 {
    u64::from(key.group(groups)) << 32 | u64::from(key.stable_hash() as u32)
}

pub(crate) fn put_record_key(out: &mut Vec<u8>, key: &Key, groups: u16) {
    out.extend_from_slice(&sort_prefix(key, groups).to_be_bytes()[8 - PREFIX..]);
    out.extend_from_slice(key.as_bytes());
}

pub(crate) fn put_page_key(out: &mut Vec<u8>, key: &Key, groups: u16, state: u32, page: u64) {
    put_record_key(out, key, groups);
    out.extend_from_slice(&state.to_be_bytes());
    out.extend_from_slice(&page.to_be_bytes());
}

pub(crate) fn group_of(stored_key: &[u8]) -> u16 {
    stored_key.first_chunk().map_or(0, |group| u16::from_be_bytes(*group))
}

pub(crate) fn parse_record_key(stored_key: &[u8]) -> Result<Key, StateError> {
    stored_key.get(PREFIX..).map(Key::from_bytes).ok_or_else(damaged)
}

/// The key and the state that a page belongs to.
pub(crate) fn parse_page_key(stored_key: &[u8]) -> Result<(Key, u32), StateError> {
    let (record, suffix) = stored_key.split_last_chunk::<PAGE_SUFFIX>().ok_or_else(damaged)?;
    Ok((parse_record_key(record)?, u32::from_be_bytes(take(&mut &suffix[..])?)))
}

/// Whether `value` is to be appended to its key's record, and does not replace that.
pub(crate) fn is_part(value: &[u8]) -> bool {
    value.first() == Some(&PART)
}

pub(crate) fn count_parts(record: &[u8]) -> u64 {
    1 + fields(record).skip(1).filter(|field| matches!(field, Ok(Field::Part))).count() as u64
}

/// One field of a key's record.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Field<'a> {
    Timer(TimeDomain, TimerEntry),
    State {
        id: u32,
        bytes: &'a [u8],
    },
    /// The fields after it were added without reading those before it.
    Part,
}

impl Field<'_> {
    /// The id of its state or timer stream.
    pub(crate) fn id(&self) -> Option<u32> {
        match self {
            Self::Timer(_, timer) => Some(timer.stream),
            Self::State { id, .. } => Some(*id),
            Self::Part => None,
        }
    }
}

pub(crate) fn put_timer(out: &mut Vec<u8>, domain: TimeDomain, timer: TimerEntry) {
    out.push(if domain == TimeDomain::EventTime { EVENT_TIMER } else { CLOCK_TIMER });
    out.extend_from_slice(&timer.stream.to_le_bytes());
    out.extend_from_slice(&timer.trigger.as_millis().to_le_bytes());
    out.extend_from_slice(&timer.event_time.as_millis().to_le_bytes());
}

/// Adds the state that `write` appends, unless it appends nothing.
pub(crate) fn put_state<E>(
    out: &mut Vec<u8>,
    id: u32,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    let start = out.len();
    out.push(STATE);
    out.extend_from_slice(&id.to_le_bytes());
    out.extend_from_slice(&[0; 4]);
    let body = out.len();
    write(out)?;
    match out.len() - body {
        0 => out.truncate(start),
        len => out[body - 4..body].copy_from_slice(&(len as u32).to_le_bytes()),
    }
    Ok(())
}

pub(crate) fn put_field(out: &mut Vec<u8>, field: Field<'_>) {
    match field {
        Field::Part => out.push(PART),
        Field::Timer(domain, timer) => put_timer(out, domain, timer),
        Field::State { id, bytes } => {
            let Ok(()) = put_state::<std::convert::Infallible>(out, id, |out| {
                out.extend_from_slice(bytes);
                Ok(())
            });
        }
    }
}

pub(crate) fn fields(mut record: &[u8]) -> impl Iterator<Item = Result<Field<'_>, StateError>> {
    std::iter::from_fn(move || {
        (!record.is_empty()).then(|| take_field(&mut record).inspect_err(|_| record = &[]))
    })
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Result<Field<'a>, StateError> {
    let [tag] = take(rest)?;
    if tag == PART {
        return Ok(Field::Part);
    }
    let id = u32::from_le_bytes(take(rest)?);
    let domain = match tag {
        EVENT_TIMER => TimeDomain::EventTime,
        CLOCK_TIMER => TimeDomain::WallClock,
        STATE => {
            let len = u32::from_le_bytes(take(rest)?) as usize;
            return Ok(Field::State { id, bytes: rest.split_off(..len).ok_or_else(damaged)? });
        }
        _ => return Err(damaged()),
    };
    let mut time = || take(rest).map(|bytes| Timestamp::from_millis(i64::from_le_bytes(bytes)));
    Ok(Field::Timer(domain, TimerEntry { stream: id, trigger: time()?, event_time: time()? }))
}

fn take<const N: usize>(rest: &mut &[u8]) -> Result<[u8; N], StateError> {
    let Some((taken, left)) = rest.split_first_chunk() else { return Err(damaged()) };
    *rest = left;
    Ok(*taken)
}
