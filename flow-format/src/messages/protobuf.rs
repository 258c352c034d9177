//! Protobuf, as prost types.

use std::marker::PhantomData;

use flow_core::{Fallible, Proto, Record};

use crate::{Decoder, Encoder};

/// Reads and writes messages of the prost type `M`.
#[derive(Debug, Clone, Default)]
pub struct Protobuf<M>(PhantomData<fn() -> M>);

impl<M: prost::Message + Default + Record> Decoder for Protobuf<M> {
    type Record = Proto<M>;

    fn decode(&mut self, message: &[u8]) -> Fallible<Proto<M>> {
        Ok(Proto(M::decode(message)?))
    }
}

impl<M: prost::Message + Record> Encoder<Proto<M>> for Protobuf<M> {
    fn encode(&mut self, record: &Proto<M>, out: &mut Vec<u8>) -> Fallible {
        Ok(record.0.encode(out)?)
    }
}
