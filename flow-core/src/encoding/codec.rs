//! How values are stored: MessagePack with field names, so that fields can be added and a tool can print them.

use std::cell::Cell;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed};

use crate::{Error, ErrorKind};

/// Far more than rows may nest, and far less than would overflow a worker's stack.
const MAX_DEPTH: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    #[error("a value cannot be stored: {0}")]
    Encode(#[from] rmp_serde::encode::Error),
    #[error("a stored value cannot be read: {0}")]
    Decode(#[from] rmp_serde::decode::Error),
    #[error(
        "a `{rust_type}` does not come back from storage as it went in ({how}). Look in it for `skip_serializing_if`, \
         `untagged` or an `Option` of an `Option`, and use a plain field or a tagged enum there"
    )]
    Unfaithful { rust_type: String, how: String },
    #[error(
        "a `{rust_type}` cannot be a key: a hash map or hash set in it has no fixed order, so one key would become many. \
         Use a `BTreeMap` or `BTreeSet`"
    )]
    Unordered { rust_type: String },
    #[error("it would lose the field `{field}`")]
    FieldLost { field: String },
    #[error("it was stored in parts, which only a `merging_map`, or an aggregate with a `merger`, can join")]
    InParts,
    #[error("a part of a stored map has pages, which none may have")]
    PagedPart,
}

impl From<CodecError> for Error {
    fn from(error: CodecError) -> Self {
        Self::new(ErrorKind::Failed, error)
    }
}

#[inline]
pub fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), CodecError> {
    Ok(value.serialize(&mut rmp_serde::Serializer::new(out).with_struct_map())?)
}

pub fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, CodecError> {
    let mut bytes = Vec::new();
    encode(value, &mut bytes).map(|()| bytes)
}

/// None if it would take more than `max_bytes`. It stops as soon as that is clear.
pub(crate) fn to_bytes_within(
    value: &impl Serialize,
    max_bytes: usize,
) -> Result<Option<Vec<u8>>, CodecError> {
    let mut room = std::io::Cursor::new(vec![0; max_bytes].into_boxed_slice());
    match value.serialize(&mut rmp_serde::Serializer::new(&mut room).with_struct_map()) {
        Ok(()) => Ok(Some(room.get_ref()[..room.position() as usize].to_vec())),
        Err(rmp_serde::encode::Error::InvalidValueWrite(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

#[inline]
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    decode_with(bytes, PhantomData)
}

#[inline]
pub(crate) fn decode_with<'de, S: DeserializeSeed<'de>>(
    bytes: &'de [u8],
    seed: S,
) -> Result<S::Value, CodecError> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    Ok(seed.deserialize(&mut deserializer)?)
}

thread_local! {
    static IS_WRITING_KEY: Cell<bool> = const { Cell::new(false) };
    static IS_WEIGHING: Cell<bool> = const { Cell::new(false) };
}

/// Writes a key: structs as arrays, and equal values as equal bytes.
#[inline]
pub(crate) fn encode_key<T: Serialize + ?Sized>(key: &T, out: impl std::io::Write) -> Result<(), CodecError> {
    IS_WRITING_KEY.set(true);
    let written = key.serialize(&mut rmp_serde::Serializer::new(out));
    IS_WRITING_KEY.set(false);
    Ok(written?)
}

/// serde has no way to tell a value that it is part of a key, where 1.0 and 1.00 must have the same bytes.
pub(crate) fn is_writing_key() -> bool {
    IS_WRITING_KEY.get()
}

/// A version's byte, then JSON: what connectors keep in checkpoints.
pub fn to_versioned_json(version: u8, value: &impl Serialize) -> Vec<u8> {
    [vec![version], serde_json::to_vec(value).unwrap_or_default()].concat()
}

pub fn from_versioned_json<T: DeserializeOwned>(version: u8, bytes: &[u8]) -> Option<T> {
    serde_json::from_slice(bytes.strip_prefix(&[version])?).ok()
}

/// Whether a value is only being serialized for [`heap_size`]. One that is compact in memory may then write its own bytes.
pub fn is_weighing() -> bool {
    IS_WEIGHING.get()
}

/// Roughly how much memory `value` owns beyond its own size.
pub fn heap_size<T: Serialize>(value: &T) -> usize {
    /// MessagePack writes once or twice for each item, and an item in memory takes a word or three.
    struct Estimate(usize);

    impl std::io::Write for Estimate {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len() + 12;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    if !std::mem::needs_drop::<T>() {
        return 0;
    }
    let mut estimate = Estimate(0);
    IS_WEIGHING.set(true);
    // A value that cannot be encoded is reported when it is stored.
    let _ = value.serialize(&mut rmp_serde::Serializer::new(&mut estimate));
    IS_WEIGHING.set(false);
    estimate.0.saturating_sub(size_of::<T>())
}
