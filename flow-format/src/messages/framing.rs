//! The framing that a Schema Registry's serializers put around a value.

use flow_core::Fallible;

use crate::Decoder;

#[derive(Debug, thiserror::Error)]
#[error("the message starts like a Schema Registry frame, but is cut short")]
struct CutShort;

/// Passes over a Schema Registry frame if there is one: a zero byte, a schema's id, and for protobuf the indexes of
/// the message type. Neither JSON nor protobuf can start with a zero. The id is not looked up.
#[derive(Debug, Clone)]
pub struct Unframed<D> {
    inner: D,
    has_indexes: bool,
}

impl<D> Unframed<D> {
    /// Around a decoder of JSON.
    pub fn json(inner: D) -> Self {
        Self { inner, has_indexes: false }
    }

    /// Around a decoder of protobuf.
    pub fn protobuf(inner: D) -> Self {
        Self { inner, has_indexes: true }
    }

    fn body<'a>(&self, frame: &'a [u8]) -> Option<&'a [u8]> {
        let mut rest = frame.get(5..)?;
        if self.has_indexes {
            // A count in zigzag encoding, and then so many indexes.
            let mut varint = || prost::encoding::decode_varint(&mut rest).ok();
            (0..varint()? / 2).try_for_each(|_| varint().map(drop))?;
        }
        Some(rest)
    }
}

/// The message without its frame, if it has a whole one.
pub fn unframed_json(message: &[u8]) -> &[u8] {
    message.strip_prefix(&[0]).and_then(|_| Unframed::json(()).body(message)).unwrap_or(message)
}

impl<D: Decoder> Decoder for Unframed<D> {
    type Record = D::Record;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<D::Record> {
        let body = if message.first() == Some(&0) { self.body(message).ok_or(CutShort)? } else { message };
        self.inner.decode(body)
    }

    fn warnings(&self) -> Vec<String> {
        self.inner.warnings()
    }
}
