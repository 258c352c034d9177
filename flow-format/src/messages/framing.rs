//! The framing that a Schema Registry's serializers put around a value.

use flow_core::Fallible;

use crate::Decoder;

/// Deeper than protobuf compilers let messages nest.
const MAX_INDEXES: u64 = 128;

#[derive(Debug, thiserror::Error)]
enum FrameError {
    #[error("the message starts like a Schema Registry frame, but is cut short")]
    CutShort,
    #[error(
        "its frame says that it is the message type at index {found:?} of its schema, not the one at {wanted:?} that is read here. If the topic has one type only, use a `.proto` file with the messages in the registry's order"
    )]
    OtherType { found: Vec<u64>, wanted: Vec<u64> },
}

/// Passes over a Schema Registry frame if there is one: a zero byte, a schema's id, and for protobuf the indexes of
/// the message type. Neither JSON nor protobuf can start with a zero. The id is not looked up. A message of
/// another type than the decoder's is refused.
#[derive(Debug, Clone)]
pub struct Unframed<D> {
    inner: D,
    /// For protobuf, those that a frame must have.
    indexes: Option<Vec<u64>>,
}

impl<D> Unframed<D> {
    /// Around a decoder of JSON.
    pub fn json(inner: D) -> Self {
        Self { inner, indexes: None }
    }

    /// Around a decoder of protobuf. A prost type is taken to be the first message of its `.proto` file.
    pub fn protobuf(inner: D) -> Self
    where
        D: Decoder,
    {
        Self { indexes: Some(inner.message_indexes()), inner }
    }

    /// Says where the message type stands in its `.proto` file: `[1]` is the second, and `[1, 0]` the first inside that.
    #[must_use]
    pub fn message_indexes(self, indexes: impl Into<Vec<u64>>) -> Self {
        Self { indexes: Some(indexes.into()), ..self }
    }

    fn body<'a>(&self, frame: &'a [u8]) -> Result<&'a [u8], FrameError> {
        let mut rest = frame.get(5..).ok_or(FrameError::CutShort)?;
        let Some(wanted) = &self.indexes else { return Ok(rest) };
        // A count and then so many indexes, all in zigzag encoding. None at all means the first message.
        let mut number = || {
            prost::encoding::decode_varint(&mut rest).map(|zigzag| zigzag / 2).or(Err(FrameError::CutShort))
        };
        let count = number()?;
        let found = (0..count.min(MAX_INDEXES)).map(|_| number()).collect::<Result<Vec<_>, _>>()?;
        if found == *wanted || (count == 0 && *wanted == [0]) {
            return Ok(rest);
        }
        Err(FrameError::OtherType { found: if count == 0 { vec![0] } else { found }, wanted: wanted.clone() })
    }
}

/// The message without its frame, if it has a whole one.
pub fn unframed_json(message: &[u8]) -> &[u8] {
    message.strip_prefix(&[0]).and_then(|_| Unframed::json(()).body(message).ok()).unwrap_or(message)
}

impl<D: Decoder> Decoder for Unframed<D> {
    type Record = D::Record;

    #[inline]
    fn decode(&mut self, message: &[u8]) -> Fallible<D::Record> {
        let body = if message.first() == Some(&0) { self.body(message)? } else { message };
        self.inner.decode(body)
    }

    #[inline]
    fn decode_all(&mut self, message: &[u8], records: &mut Vec<D::Record>) -> Fallible {
        let body = if message.first() == Some(&0) { self.body(message)? } else { message };
        self.inner.decode_all(body, records)
    }

    fn warnings(&self) -> Vec<String> {
        self.inner.warnings()
    }
}
