//! Avro's binary encoding. No length in the input is trusted further than the input goes.

use flow_format::engine::NESTING;
use integer_encoding::VarInt;
use serde_json::Value as Json;

use crate::error::AvroError;
use crate::schema::{AvroSchema, Id, Node};

pub(crate) struct Input<'a> {
    pub(crate) rest: &'a [u8],
    /// Nulls and empty records take no bytes, so the items and records of a row are counted too.
    values_left: usize,
    limit: usize,
}

impl<'a> Input<'a> {
    /// `limit` is the most bytes in a row.
    pub(crate) fn new(bytes: &'a [u8], limit: usize) -> Self {
        Self { rest: bytes, values_left: limit / 4, limit }
    }

    #[inline]
    pub(crate) fn long(&mut self) -> Result<i64, AvroError> {
        let (number, len) =
            i64::decode_var(self.rest).ok_or_else(|| AvroError::malformed("a number is cut short"))?;
        self.rest = &self.rest[len..];
        Ok(number)
    }

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8], AvroError> {
        self.rest.split_off(..len).ok_or_else(|| AvroError::malformed("it ends in the middle of a value"))
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], AvroError> {
        self.take(N).map(|bytes| bytes.try_into().unwrap_or([0; N]))
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], AvroError> {
        let len = self.long()?;
        self.take(usize::try_from(len).unwrap_or(usize::MAX))
    }

    /// The one of `choices` whose index comes next.
    #[inline]
    pub(crate) fn choose<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, AvroError> {
        let index = usize::try_from(self.long()?).unwrap_or(usize::MAX);
        choices.get(index).ok_or_else(|| AvroError::malformed("a union or an enum has no such choice"))
    }

    pub(crate) fn count(&mut self, values: u64) -> Result<(), AvroError> {
        let left = self.values_left.checked_sub(values.try_into().unwrap_or(usize::MAX));
        left.map(|left| self.values_left = left).ok_or(AvroError::TooLarge { limit: self.limit })
    }

    /// Calls `read` for each item of an array or a map.
    pub(crate) fn items<E: From<AvroError>>(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                // The block's size in bytes follows.
                self.long()?;
            }
            self.count(count.unsigned_abs())?;
            (0..count.unsigned_abs()).try_for_each(|_| read(self))?;
        }
    }

    pub(crate) fn skip(&mut self, schema: &AvroSchema, id: Id, depth: usize) -> Result<(), AvroError> {
        check_depth(depth)?;
        match &schema.nodes[id] {
            Node::Null => Ok(()),
            Node::Int(_) | Node::Long(_) | Node::Enum(_) => self.long().map(drop),
            Node::Boolean => self.take(1).map(drop),
            Node::Float => self.take(4).map(drop),
            Node::Double => self.take(8).map(drop),
            Node::Fixed(size, _) => self.take(*size).map(drop),
            Node::Bytes(_) | Node::String(_) => self.bytes().map(drop),
            Node::VariableDecimal => self.long().and_then(|_| self.bytes()).map(drop),
            Node::Array(item) => self.items(|input| input.skip(schema, *item, depth + 1)),
            Node::Map(value) => {
                self.items(|input| input.bytes().and_then(|_| input.skip(schema, *value, depth + 1)))
            }
            Node::Union(branches) => {
                self.choose(branches).and_then(|branch| self.skip(schema, *branch, depth))
            }
            Node::Record(fields) => {
                self.count(fields.len() as u64)?;
                fields.iter().try_for_each(|field| self.skip(schema, field.node, depth + 1))
            }
        }
    }
}

pub(crate) fn check_depth(depth: usize) -> Result<(), AvroError> {
    if depth > NESTING { Err(AvroError::TooDeep { limit: NESTING }) } else { Ok(()) }
}

#[inline]
pub(crate) fn put_long(number: i64, out: &mut Vec<u8>) {
    let mut bytes = [0; 10];
    let len = number.encode_var(&mut bytes);
    out.extend_from_slice(&bytes[..len]);
}

#[inline]
pub(crate) fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    put_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Encodes a field's default, which a schema gives as JSON. None if it is not of the type.
pub(crate) fn put_default(
    schema: &AvroSchema,
    id: Id,
    json: &Json,
    out: &mut Vec<u8>,
    depth: usize,
) -> Option<()> {
    check_depth(depth).ok()?;
    // Each character stands for one byte.
    let bytes = || json.as_str()?.chars().map(|letter| u8::try_from(letter).ok()).collect::<Option<Vec<_>>>();
    match &schema.nodes[id] {
        Node::Null => json.as_null()?,
        Node::Boolean => out.push(json.as_bool()?.into()),
        Node::Int(_) | Node::Long(_) => put_long(json.as_i64()?, out),
        Node::Float => out.extend((json.as_f64()? as f32).to_le_bytes()),
        Node::Double => out.extend(json.as_f64()?.to_le_bytes()),
        Node::String(_) => put_bytes(json.as_str()?.as_bytes(), out),
        Node::Bytes(_) => put_bytes(&bytes()?, out),
        Node::Fixed(size, _) => out.extend(bytes().filter(|bytes| bytes.len() == *size)?),
        Node::Enum(symbols) => put_long(symbols.iter().position(|symbol| json == symbol)? as i64, out),
        Node::Array(item) => {
            for one in json.as_array()? {
                put_long(1, out);
                put_default(schema, *item, one, out, depth + 1)?;
            }
            out.push(0);
        }
        Node::Map(value) => {
            for (key, one) in json.as_object()? {
                put_long(1, out);
                put_bytes(key.as_bytes(), out);
                put_default(schema, *value, one, out, depth + 1)?;
            }
            out.push(0);
        }
        Node::Union(branches) => out.extend(branches.iter().enumerate().find_map(|(index, branch)| {
            let mut own = Vec::new();
            put_long(index as i64, &mut own);
            put_default(schema, *branch, json, &mut own, depth).map(|()| own)
        })?),
        Node::Record(fields) => fields.iter().try_for_each(|field| {
            put_default(schema, field.node, json.get(&field.name).or(field.default.as_ref())?, out, depth + 1)
        })?,
        Node::VariableDecimal => return None,
    }
    Some(())
}
