//! What a job writes into a checkpoint's pieces, and reads back. `docs/formats.md` describes the bytes.
//!
//! Each piece names its kind and version. Every version that was ever released is read here, and any other is an error.

mod cut;
mod key_state;
mod pipeline;
mod restored;
mod share;
mod shuffles;
mod source;
mod step;

use flow_checkpoint::engine::Piece;
use flow_core::{Error, ErrorKind, Result};
pub use key_state::{KeyState, KeyTimer};
use prost::Message;
pub use source::SourceMemory;

pub(crate) use cut::Newest;
pub(crate) use pipeline::StoredPipeline;
pub use pipeline::{Aspect, Description};
pub(crate) use restored::{Restored, RestoredStep};
pub(crate) use share::{share_of, with_logs_of};
pub(crate) use shuffles::{FrameId, SHUFFLE, Sender, StoredInbound, StoredOutbound, StoredShuffle};
pub(crate) use source::{StoredMemory, StoredPartition, StoredSource};
pub(crate) use step::{FEEDS, StoredStep, UNION};

const PIPELINE: &str = "pipeline/1";
const SOURCE: &str = "source/2";
const COMPUTATION: &str = "computation/2";
const INBOUND: &str = "shuffles/1";
const OUTBOUND: &str = "sent/1";

#[derive(Debug, thiserror::Error)]
#[error(
    "the checkpoint holds a piece of the kind `{kind}` that this release cannot read; use the release that wrote it"
)]
struct Unreadable {
    kind: String,
}

pub(crate) enum Stored {
    Pipeline(StoredPipeline),
    Source(StoredSource),
    Step(StoredStep),
    Inbound(StoredInbound),
    Outbound(StoredOutbound),
}

impl Stored {
    pub(crate) fn from_piece(piece: &Piece) -> Result<Self> {
        let stored = match piece.kind.as_str() {
            PIPELINE => Message::decode(&piece.contents[..]).ok().map(Self::Pipeline),
            // Version 2 of these only added fields, whose defaults are right for version 1.
            SOURCE | "source/1" => Message::decode(&piece.contents[..]).ok().map(Self::Source),
            COMPUTATION | "computation/1" => Message::decode(&piece.contents[..]).ok().map(Self::Step),
            INBOUND => Message::decode(&piece.contents[..]).ok().map(Self::Inbound),
            OUTBOUND => Message::decode(&piece.contents[..]).ok().map(Self::Outbound),
            _ => None,
        };
        stored.ok_or_else(|| {
            Error::new(ErrorKind::Damaged, Unreadable { kind: piece.kind.clone() }).in_step(&piece.step)
        })
    }
}

fn piece(step: &str, worker: usize, kind: &str, contents: &impl Message) -> Piece {
    let (step, kind) = (step.to_owned(), kind.to_owned());
    Piece { step, worker: worker as u32, kind, contents: contents.encode_to_vec(), ..Piece::default() }
}

impl StoredPipeline {
    pub(crate) fn to_piece(&self) -> Piece {
        piece("", 0, PIPELINE, self)
    }
}

impl StoredInbound {
    pub(crate) fn into_piece(self) -> Piece {
        piece(SHUFFLE, 0, INBOUND, &self)
    }
}

impl StoredOutbound {
    pub(crate) fn into_piece(self, shuffle: usize) -> Piece {
        piece(SHUFFLE, shuffle, OUTBOUND, &self)
    }
}
