//! Decompresses gzip and zstd a member at a time, which tells a whole file from one that is still being written.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    /// From the first four bytes of a file.
    pub(super) fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Self::Zstd),
            _ => None,
        }
    }
}

enum Member<R> {
    Between(R),
    Gzip(Box<GzDecoder<R>>),
    Zstd(zstd::Decoder<'static, R>),
}

pub(super) struct Unpacker<R> {
    packing: Packing,
    /// None after a failure.
    member: Option<Member<R>>,
}

impl<R: BufRead> Unpacker<R> {
    pub(super) fn new(packing: Packing, packed: R) -> Self {
        Self { packing, member: Some(Member::Between(packed)) }
    }

    /// The packed bytes, unless a member has been read only in part.
    pub(super) fn between_members(&self) -> Option<&R> {
        if let Some(Member::Between(packed)) = &self.member { Some(packed) } else { None }
    }
}

impl<R: BufRead> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (len, is_at_end) = match &mut self.member {
                Some(Member::Between(packed)) => (0, packed.fill_buf()?.is_empty()),
                Some(Member::Gzip(decoder)) => (decoder.read(buffer)?, false),
                Some(Member::Zstd(decoder)) => (decoder.read(buffer)?, false),
                None => return Err(io::ErrorKind::InvalidData.into()),
            };
            if len > 0 || is_at_end || buffer.is_empty() {
                return Ok(len);
            }
            self.member = match (self.member.take(), self.packing) {
                (Some(Member::Between(packed)), Packing::Gzip) => {
                    Some(Member::Gzip(Box::new(GzDecoder::new(packed))))
                }
                (Some(Member::Between(packed)), Packing::Zstd) => {
                    Some(Member::Zstd(zstd::Decoder::with_buffer(packed)?.single_frame()))
                }
                (Some(Member::Gzip(decoder)), _) => Some(Member::Between(decoder.into_inner())),
                (Some(Member::Zstd(decoder)), _) => Some(Member::Between(decoder.finish())),
                (None, _) => None,
            };
        }
    }
}
