//! How values are stored: MessagePack with field names, so that fields can be added and a tool can print them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind};

/// Far more than rows may nest, and far less than would overflow a worker's stack.
const MAX_DEPTH: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum CodecError {
    #[error("a value cannot be stored: {0}")]
    Encode(#[from] rmp_serde::encode::Error),
    #[error("a stored value cannot be read: {0}")]
    Decode(#[from] rmp_serde::decode::Error),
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

#[inline]
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    Ok(T::deserialize(&mut deserializer)?)
}

/// Any stored value as JSON, for people: bytes in base64, and a map's keys as text.
pub fn to_json(bytes: &[u8]) -> Result<serde_json::Value, CodecError> {
    decode::<printable::Printable>(bytes).map(|printable| printable.0)
}

/// Roughly how much memory `value` owns beyond its own size.
pub(crate) fn heap_size<T: Serialize>(value: &T) -> usize {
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
    // A value that cannot be encoded is reported when it is stored.
    let _ = value.serialize(&mut rmp_serde::Serializer::new(&mut estimate));
    estimate.0.saturating_sub(size_of::<T>())
}

mod printable {
    use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
    use serde_json::Value as Json;

    pub(super) struct Printable(pub(super) Json);

    impl<'de> Deserialize<'de> for Printable {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_any(Printable(Json::Null)).map(Self)
        }
    }

    macro_rules! scalars {
        ($($visit:ident: $kind:ty),*) => {$(
            fn $visit<E>(self, value: $kind) -> Result<Json, E> {
                Ok(value.into())
            }
        )*};
    }

    impl<'de> Visitor<'de> for Printable {
        type Value = Json;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("any value")
        }

        scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

        fn visit_unit<E>(self) -> Result<Json, E> {
            Ok(Json::Null)
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Json, E> {
            Ok(crate::Value::from(bytes).to_string().into())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Json, A::Error> {
            std::iter::from_fn(|| seq.next_element().transpose())
                .map(|item| item.map(|Self(json)| json))
                .collect()
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
            let mut object = serde_json::Map::new();
            while let Some((Self(key), Self(value))) = map.next_entry()? {
                object.insert(key.as_str().map_or_else(|| key.to_string(), str::to_owned), value);
            }
            Ok(object.into())
        }
    }
}
