//! What stands before a message: a zero byte, its schema's id, and for protobuf the place of its type in that schema.

use integer_encoding::VarInt;

use crate::error::RegistryError;

#[inline]
pub(crate) fn split(message: &[u8]) -> Result<(u32, &[u8]), RegistryError> {
    match message.split_first_chunk::<5>() {
        Some(([0, id @ ..], body)) => Ok((u32::from_be_bytes(*id), body)),
        _ => Err(RegistryError::NoFrame),
    }
}

pub(crate) fn start(id: u32) -> Vec<u8> {
    let [a, b, c, d] = id.to_be_bytes();
    vec![0, a, b, c, d]
}

/// Takes a count and so many indexes off `body`. None at all stand for the first message type.
#[cfg_attr(not(feature = "protobuf"), expect(dead_code))]
pub(crate) fn take_indexes(body: &mut &[u8]) -> Result<Vec<u64>, RegistryError> {
    let mut number = || {
        let (number, len) = i64::decode_var(body)?;
        *body = &body[len..];
        u64::try_from(number).ok()
    };
    let count = number().filter(|count| *count <= 128).ok_or(RegistryError::NoFrame)?;
    (0..count).map(|_| number()).collect::<Option<_>>().ok_or(RegistryError::NoFrame)
}

#[cfg_attr(not(feature = "protobuf"), expect(dead_code))]
pub(crate) fn indexes(indexes: &[u64]) -> Vec<u8> {
    let indexes = if indexes == [0] { &[] } else { indexes };
    [indexes.len() as u64]
        .iter()
        .chain(indexes)
        .flat_map(|number| (*number as i64).encode_var_vec())
        .collect()
}
