//! The bytes that cross a shuffle. `docs/formats.md` describes them.

use flow_core::{Combined, Error, ErrorKind, Key, Span, Timestamp};
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};

use crate::mark::Mark;
use crate::run::News;

/// Version 2 only added the entries `SILENT` and `COMBINED`, and the header's news.
const VERSION: u8 = 2;
const ROW: u8 = b'R';
const COMBINED: u8 = b'C';
const WATERMARK: u8 = b'W';
const IDLE: u8 = b'I';
const SILENT: u8 = b'S';

#[derive(Debug, thiserror::Error)]
#[error(
    "a record of the shuffle's topic is malformed or of a newer release; nothing else may write there, and all processes need one release"
)]
pub(super) struct Malformed;

impl From<Malformed> for Error {
    fn from(fault: Malformed) -> Self {
        Self::new(ErrorKind::Damaged, fault)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    #[prost(fixed64, tag = "1")]
    pub(super) shuffle: u64,
    #[prost(uint32, tag = "2")]
    pub(super) sender: u32,
    #[prost(uint32, tag = "3")]
    pub(super) revision: u32,
    /// The sender's checkpoint that covers the frame. With `index`, it rises from frame to frame, so a repeat is known.
    #[prost(uint64, tag = "4")]
    pub(super) checkpoint: u64,
    #[prost(uint64, tag = "5")]
    pub(super) index: u64,
    /// Only in the last frame of a checkpoint, and only if it has changed.
    #[prost(message, optional, tag = "6")]
    pub(super) news: Option<News>,
}

pub(super) enum Entry<'a> {
    Row { time: Timestamp, key: &'a [u8], value: &'a [u8] },
    Combined(Combined),
    Mark(Mark),
}

pub(super) fn whole(header: &Header, entries: &[u8]) -> Vec<u8> {
    [&[VERSION], &header.encode_length_delimited_to_vec()[..], entries].concat()
}

pub(super) fn put_row(entries: &mut Vec<u8>, time: Timestamp, key: &Key, value: &[u8]) {
    put_keyed(entries, ROW, time, key, value);
}

pub(super) fn put_combined(entries: &mut Vec<u8>, combined: &Combined) {
    put_keyed(entries, COMBINED, combined.time, &combined.key, &combined.encoded);
    encode_varint(combined.messages, entries);
}

fn put_keyed(entries: &mut Vec<u8>, tag: u8, time: Timestamp, key: &Key, value: &[u8]) {
    entries.push(tag);
    entries.extend_from_slice(&time.as_millis().to_le_bytes());
    for bytes in [key.as_bytes(), value] {
        encode_varint(bytes.len() as u64, entries);
        entries.extend_from_slice(bytes);
    }
}

pub(super) fn put_mark(entries: &mut Vec<u8>, mark: Mark) {
    let is_silent = mark.silence > Span::ZERO;
    entries.push(if is_silent {
        SILENT
    } else if mark.idle {
        IDLE
    } else {
        WATERMARK
    });
    entries.extend_from_slice(&mark.watermark.as_millis().to_le_bytes());
    if is_silent {
        encode_varint(mark.silence.as_millis() as u64, entries);
    }
}

pub(super) fn take_header(frame: &mut &[u8]) -> Result<Header, Malformed> {
    frame.split_off_first().filter(|version| (1..=VERSION).contains(version)).ok_or(Malformed)?;
    Header::decode_length_delimited(frame).or(Err(Malformed))
}

pub(super) fn take_entry<'a>(entries: &mut &'a [u8]) -> Result<Entry<'a>, Malformed> {
    let (&[tag, ref time @ ..], rest) = entries.split_first_chunk::<9>().ok_or(Malformed)?;
    *entries = rest;
    let time = Timestamp::from_millis(i64::from_le_bytes(*time));
    let mut bytes = || {
        decode_varint(entries).ok().and_then(|len| entries.split_off(..len.try_into().ok()?)).ok_or(Malformed)
    };
    match tag {
        ROW => Ok(Entry::Row { time, key: bytes()?, value: bytes()? }),
        COMBINED => {
            let (key, encoded) = (Key::from_bytes(bytes()?), bytes()?.to_vec());
            let messages = decode_varint(entries).or(Err(Malformed))?;
            Ok(Entry::Combined(Combined { key, time, messages, encoded }))
        }
        WATERMARK | IDLE => Ok(Entry::Mark(Mark::new(time, tag == IDLE))),
        SILENT => {
            let silence = Span::millis(decode_varint(entries).or(Err(Malformed))? as i64);
            Ok(Entry::Mark(Mark { watermark: time, idle: true, silence }))
        }
        _ => Err(Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() -> flow_core::Fallible {
        let mut sample = &b"\x01\x11\x09\x07\0\0\0\0\0\0\0\x10\x02\x18\x01\x20\x03\x28\x04\
            R\x05\0\0\0\0\0\0\0\x01\x2a\x02\xa1vI\x06\0\0\0\0\0\0\0"[..];
        assert_eq!(
            take_header(&mut sample)?,
            Header { shuffle: 7, sender: 2, revision: 1, checkpoint: 3, index: 4, news: None }
        );
        assert!(
            matches!(take_entry(&mut sample)?, Entry::Row { time, key: b"\x2a", value: b"\xa1v" } if time.as_millis() == 5)
        );
        assert!(
            matches!(take_entry(&mut sample)?, Entry::Mark(Mark { watermark, idle: true, .. }) if watermark.as_millis() == 6)
        );
        assert_eq!(sample, b"");
        Ok(())
    }

    #[test]
    fn the_sample_of_version_2_opens() -> flow_core::Fallible {
        let mut sample = &b"\x02\x14\x09\x07\0\0\0\0\0\0\0\x32\x09\x08\x03\x12\x01\x0a\x18\x02\x20\x04\
            S\x06\0\0\0\0\0\0\0\xe8\x07C\x05\0\0\0\0\0\0\0\x01\x2a\x01\x09\x03"[..];
        let news = Some(News { taken: 3, behind: vec![5], loaded: 2, restart: 4 });
        assert_eq!(take_header(&mut sample)?, Header { shuffle: 7, news, ..Header::default() });
        let silent = Mark { watermark: Timestamp::from_millis(6), idle: true, silence: Span::seconds(1) };
        assert!(matches!(take_entry(&mut sample)?, Entry::Mark(mark) if mark == silent));
        let Entry::Combined(Combined { key, time, messages, encoded }) = take_entry(&mut sample)? else {
            return Err("it is another kind of entry".into());
        };
        assert_eq!(
            (key.as_bytes(), time.as_millis(), messages, &encoded[..]),
            (&b"\x2a"[..], 5, 3, &b"\x09"[..])
        );
        assert_eq!(sample, b"");
        Ok(())
    }
}
