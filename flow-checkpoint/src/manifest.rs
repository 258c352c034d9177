//! A checkpoint's table of contents, and its file format.

use prost::Message;
use xxhash_rust::xxh3::xxh3_64;

use crate::error::CheckpointError;

const MAGIC: &[u8; 8] = b"flowckpt";
const VERSION: u32 = 1;
/// The kind of the one piece that a `Checkpointer` stores.
pub(crate) const OWN_BYTES: &str = "bytes/1";

#[derive(Clone, PartialEq, Message)]
pub struct Manifest {
    #[prost(string, tag = "1")]
    pub job_name: String,
    #[prost(string, tag = "2")]
    pub job_id: String,
    #[prost(uint32, tag = "3")]
    pub key_groups: u32,
    /// The numbers of the manifests with which each owner took over; the last is the writer's.
    #[prost(uint64, repeated, tag = "4")]
    pub claims: Vec<u64>,
    /// Tells the writer from a rival that tried for the same claim.
    #[prost(fixed64, tag = "5")]
    pub token: u64,
    /// Zero until the first checkpoint.
    #[prost(uint64, tag = "6")]
    pub checkpoint: u64,
    #[prost(int64, tag = "7")]
    pub taken_at_millis: i64,
    #[prost(enumeration = "Status", tag = "8")]
    pub status: i32,
    #[prost(message, repeated, tag = "9")]
    pub pieces: Vec<Piece>,
    /// Sinks' work that this checkpoint covers and that is not known to be committed, in order.
    #[prost(message, repeated, tag = "10")]
    pub pending: Vec<Work>,
    /// Names the savepoint that the job started from, if any.
    #[prost(string, tag = "11")]
    pub started_from: String,
    /// Makes it the definition of a job with slots, whose checkpoints are in a folder for each.
    #[prost(message, optional, tag = "12")]
    pub sharing: Option<Sharing>,
    /// Where the process that has claimed a slot answers live reads, if it does.
    #[prost(string, tag = "13")]
    pub address: String,
    /// How often a job with slots has been started over here. A slot's manifest of an earlier generation counts as none.
    #[prost(uint32, tag = "14")]
    pub generation: u32,
    /// In a slot: the id of the job whose logs it reads. The first release left it empty.
    #[prost(string, tag = "15")]
    pub logs: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sharing {
    #[prost(uint32, tag = "1")]
    pub slots: u32,
    #[prost(uint32, tag = "2")]
    pub revision: u32,
    /// A hash of the pipeline.
    #[prost(fixed64, tag = "3")]
    pub fingerprint: u64,
    /// By its id, the step that each shuffle leads to.
    #[prost(btree_map = "fixed64, string", tag = "4")]
    pub shuffles: std::collections::BTreeMap<u64, String>,
    /// Whether the job was begun with `--fresh`.
    #[prost(bool, tag = "5")]
    pub began_fresh: bool,
    /// The id that the job here had before, whose logs are of no more use.
    #[prost(string, tag = "6")]
    pub replaced_id: String,
    /// The job and the checkpoint of the savepoint that it started from, if any.
    #[prost(string, tag = "7")]
    pub saved_id: String,
    #[prost(uint64, tag = "8")]
    pub saved_checkpoint: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub enum Status {
    Running = 0,
    Stopped = 1,
    Finished = 2,
    Savepoint = 3,
}

/// What one worker stored of one step.
#[derive(Clone, PartialEq, Message)]
pub struct Piece {
    #[prost(string, tag = "1")]
    pub step: String,
    #[prost(uint32, tag = "2")]
    pub worker: u32,
    /// Names what `contents` is, and its version.
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(bytes = "vec", tag = "4")]
    pub contents: Vec<u8>,
    /// Names what `files` are, and their version.
    #[prost(string, tag = "5")]
    pub files_format: String,
    #[prost(message, repeated, tag = "6")]
    pub files: Vec<DataFile>,
}

/// A file of a snapshot, stored in parts named `PATH.0`, `PATH.1` and so on.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct DataFile {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub path: String,
    #[prost(uint64, tag = "3")]
    pub size: u64,
    /// The xxh3 hash of each part.
    #[prost(fixed64, repeated, tag = "4")]
    pub checksums: Vec<u64>,
    #[prost(bool, tag = "5")]
    pub immutable: bool,
    /// The paths of its first parts, if it has grown from a file that stored them.
    #[prost(string, repeated, tag = "6")]
    pub inherited: Vec<String>,
}

/// What a sink's writer prepared.
#[derive(Clone, PartialEq, Eq, Message)]
pub struct Work {
    #[prost(string, tag = "1")]
    pub sink: String,
    #[prost(uint64, tag = "2")]
    pub checkpoint: u64,
    #[prost(bytes = "vec", tag = "3")]
    pub prepared: Vec<u8>,
    /// To be committed only by a job that resumes from this checkpoint.
    #[prost(bool, tag = "4")]
    pub still_open: bool,
    /// Within a checkpoint, work is committed in the order of its workers.
    #[prost(uint32, tag = "5")]
    pub worker: u32,
    #[prost(message, optional, tag = "6")]
    pub attachment: Option<DataFile>,
}

impl DataFile {
    pub(crate) fn parts(&self) -> impl Iterator<Item = (String, u64)> + Send + use<> {
        let path = self.path.clone();
        let mut inherited = self.inherited.clone().into_iter();
        self.checksums.clone().into_iter().enumerate().map(move |(part, checksum)| {
            (inherited.next().unwrap_or_else(|| format!("{path}.{part}")), checksum)
        })
    }
}

impl Piece {
    /// Makes the paths of its files, which are within `folder`, start there.
    pub fn move_out_of(&mut self, folder: &str) {
        for DataFile { path, inherited, .. } in &mut self.files {
            inherited.iter_mut().chain([path]).for_each(|path| path.insert_str(0, folder));
        }
    }
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

impl Manifest {
    pub fn bytes(&self) -> u64 {
        self.files().map(|file| file.size).sum()
    }

    pub fn claim(&self) -> u64 {
        self.claims.last().copied().unwrap_or(0)
    }

    /// Whether a `Checkpointer` wrote it, and not a pipeline, which always has key groups or slots.
    pub fn is_of_checkpointer(&self) -> bool {
        self.key_groups == 0 && self.sharing.is_none()
    }

    /// What the user of a `Checkpointer` has stored.
    pub(crate) fn own_bytes(&self) -> Option<&[u8]> {
        self.pieces.iter().find(|piece| piece.kind == OWN_BYTES).map(|piece| &piece.contents[..])
    }

    /// Whether the job has finished, and has nothing left to commit.
    pub fn is_done(&self) -> bool {
        self.status() == Status::Finished && self.pending.is_empty()
    }

    /// Whether its owner has ended in good order, with all output committed, and no other has claimed it since.
    pub fn is_at_rest(&self) -> bool {
        self.status() != Status::Running && self.pending.is_empty()
    }

    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.pieces
            .iter()
            .flat_map(|piece| &piece.files)
            .chain(self.pending.iter().flat_map(|work| &work.attachment))
    }

    pub(crate) fn to_file(&self) -> Vec<u8> {
        let body = self.encode_to_vec();
        [&MAGIC[..], &VERSION.to_le_bytes(), &xxh3_64(&body).to_le_bytes(), &body].concat()
    }

    pub(crate) fn from_file(bytes: &[u8], file: String) -> Result<Self, CheckpointError> {
        let damaged = |fault: &str| CheckpointError::Damaged { file: file.clone(), fault: fault.to_owned() };
        let header = bytes.strip_prefix(MAGIC).and_then(|rest| {
            let (version, rest) = rest.split_first_chunk()?;
            let (checksum, body) = rest.split_first_chunk()?;
            Some((u32::from_le_bytes(*version), u64::from_le_bytes(*checksum), body))
        });
        match header {
            None | Some((0, ..)) => Err(damaged("does not start as a manifest does")),
            Some((version, ..)) if version > VERSION => {
                Err(CheckpointError::Newer { file, version, known: VERSION })
            }
            Some((_, checksum, body)) if checksum != xxh3_64(body) => Err(damaged("fails its checksum")),
            Some((_, _, body)) => {
                Self::decode(body).map_err(|error| damaged(&format!("is malformed ({error})")))
            }
        }
    }
}

pub(crate) const MANIFESTS: &str = "manifests";
pub(crate) const DATA: &str = "data";
/// In the names of files that were copied to or from a savepoint.
pub(crate) const SAVED: &str = "-saved-";

pub(crate) fn manifest_path(number: u64) -> String {
    format!("{MANIFESTS}/{number:020}")
}

/// The number in `manifests/NUMBER`, or the claim in `data/CLAIM/...`.
pub(crate) fn number_in(path: &str) -> Option<u64> {
    path.split('/').nth(1).filter(|number| number.len() == 20)?.parse().ok()
}

pub(crate) fn data_prefix(claim: u64, token: u64) -> String {
    format!("{DATA}/{claim:020}/{token:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_a_shared_jobs_definition_opens() -> flow_core::Fallible {
        let sample = b"\x08\x04\x10\x01\x19\x09\0\0\0\0\0\0\0\x22\x0c\x09\x07\0\0\0\0\0\0\0\x12\x01s";
        let shuffles = [(7, "s".to_owned())].into();
        assert_eq!(
            Sharing::decode(&sample[..])?,
            Sharing { slots: 4, revision: 1, fingerprint: 9, shuffles, ..Sharing::default() }
        );
        let begun_anew = Sharing::decode(&b"\x28\x01\x32\x01r\x3a\x01s\x40\x09"[..])?;
        assert_eq!((begun_anew.began_fresh, &*begun_anew.replaced_id), (true, "r"));
        assert_eq!((&*begun_anew.saved_id, begun_anew.saved_checkpoint), ("s", 9));
        let of_slot = Manifest::decode(&b"\x6a\x01a\x70\x02\x7a\x01l"[..])?;
        assert_eq!((&*of_slot.address, of_slot.generation, &*of_slot.logs), ("a", 2, "l"));
        Ok(())
    }
}
