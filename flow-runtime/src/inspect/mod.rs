//! Reads a job's checkpoints without its pipeline, and without writing to them.

mod keys;
mod overview;

use std::sync::Arc;

use flow_checkpoint::engine::{Manifest, kept_checkpoints, newest, slot_storage};
use flow_checkpoint::{Location, Storage};
use flow_core::{Error, ErrorKind, Result};

pub use keys::{StateReport, StepReader};
pub use overview::{CheckpointOverview, Overview, PartitionOverview, PendingOverview, StepOverview};

/// A running job removes the files of old checkpoints, perhaps while they are being read.
const ATTEMPTS: usize = 10;

#[derive(Debug, thiserror::Error)]
enum InspectError {
    #[error(
        "{location} holds no checkpoint; give the place that `--checkpoints` names, by default .flow/NAME beside the document"
    )]
    Empty { location: String },
    #[error("the job in {location} has taken no checkpoint yet; try again after its first")]
    TooEarly { location: String },
    #[error("checkpoint {wanted} is not kept; the newest is {newest}, and `--keep-checkpoints` keeps more")]
    NotKept { wanted: u64, newest: u64 },
    #[error(
        "each slot numbers its own checkpoints, so only the newest can be read; leave out `--checkpoint`"
    )]
    NumberOfSlots,
    #[error("the checkpoint has no state of a computation `{name}`; {hint}")]
    UnknownStep { name: String, hint: String },
    #[error(
        "the job removes its checkpoints faster than they can be read; raise `--keep-checkpoints`, or read a savepoint"
    )]
    Outrun,
}

impl From<InspectError> for Error {
    fn from(error: InspectError) -> Self {
        Self::new(
            if matches!(error, InspectError::Outrun) { ErrorKind::Unavailable } else { ErrorKind::Invalid },
            error,
        )
    }
}

/// The checkpoints of one job. Its calls need a Tokio runtime.
pub struct Inspector {
    /// That of the job, or of each of its slots.
    chains: Vec<Arc<dyn Storage>>,
    has_slots: bool,
    /// The newest, unless set.
    checkpoint: Option<u64>,
    location: String,
}

impl Inspector {
    pub async fn open(location: &Location, checkpoint: Option<u64>) -> Result<Self> {
        let empty = || InspectError::Empty { location: location.to_string() };
        let storage = location.open_if_present()?.ok_or_else(empty)?;
        let (_, manifest) = newest(&*storage).await?.ok_or_else(empty)?;
        let chains = match &manifest.sharing {
            Some(_) if checkpoint.is_some() => return Err(InspectError::NumberOfSlots.into()),
            Some(sharing) => (0..sharing.slots).map(|slot| slot_storage(&storage, slot as u16)).collect(),
            None => vec![storage],
        };
        Ok(Self { chains, has_slots: manifest.sharing.is_some(), checkpoint, location: location.to_string() })
    }

    /// For each slot, where its owner answers live reads. That is empty if it has no owner yet, or one that answers none.
    pub async fn addresses(&self) -> Result<Vec<String>> {
        let address = async |chain: &Arc<dyn Storage>| {
            Ok(newest(&**chain).await?.map(|(_, manifest)| manifest.address).unwrap_or_default())
        };
        futures::future::try_join_all(self.chains.iter().map(address)).await
    }

    /// The checkpoint to read, of those that a chain keeps.
    fn chosen<'a>(&self, kept: &'a [Manifest]) -> Result<Option<&'a Manifest>> {
        let Some((wanted, newest)) = self.checkpoint.zip(kept.last()) else { return Ok(kept.last()) };
        let found = kept.iter().find(|manifest| manifest.checkpoint == wanted);
        Ok(Some(found.ok_or(InspectError::NotKept { wanted, newest: newest.checkpoint })?))
    }

    async fn manifest(&self, chain: &dyn Storage) -> Result<Option<Manifest>> {
        Ok(self.chosen(&kept_checkpoints(chain).await?)?.cloned())
    }

    fn too_early(&self) -> Error {
        InspectError::TooEarly { location: self.location.clone() }.into()
    }
}
