//! Where a simulated job has its checkpoints and at what size it runs, which both change through savepoints.

use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Manifest, MemoryStorage, Status, newest, slot_storage};
use flow_runtime::{Location, RunOptions, SavepointRequest};

use super::fleet::SimulatedFleet;
use super::storage::Unreliable;
use super::world::World;

pub(super) struct Home {
    world: World,
    failures: f64,
    fleet: SimulatedFleet,
    pub(super) slots: Option<u16>,
    pub(super) storage: Arc<dyn Storage>,
    started_from: Option<Location>,
    /// Where the last command was to put a savepoint.
    saving_to: Option<Arc<dyn Storage>>,
}

impl Home {
    pub(super) fn new(world: &World, storage: Arc<dyn Storage>, slots: Option<u16>, failures: f64) -> Self {
        let fleet = SimulatedFleet::new(world.clone(), 6, failures);
        Self { world: world.clone(), failures, fleet, slots, storage, started_from: None, saving_to: None }
    }

    pub(super) fn checkpoints(&self) -> Location {
        self.unreliable(&self.storage)
    }

    pub(super) fn place(&self, options: RunOptions) -> RunOptions {
        let options = self.started_from.iter().cloned().fold(options, RunOptions::start_from_savepoint);
        self.slots
            .iter()
            .fold(options, |options, &slots| options.slots(slots).slots_through(self.fleet.clone()))
    }

    pub(super) fn request(&mut self) -> SavepointRequest {
        let to: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
        self.saving_to = Some(to.clone());
        SavepointRequest::new(self.checkpoints(), self.unreliable(&to))
    }

    /// Call it once all processes have ended. It moves on only if the job has stopped at a whole savepoint, as an operator
    /// would, and says whether it did. The new size is one process or up to four slots.
    pub(super) fn move_on(&mut self) -> bool {
        let Some(to) = self.saving_to.take() else { return false };
        let Some(saved) = newest_of(&*to) else { return false };
        let chains = match self.slots {
            Some(slots) => (0..slots).map(|slot| slot_storage(&self.storage, slot)).collect(),
            None => vec![self.storage.clone()],
        };
        let left: Vec<_> = chains.iter().map(|chain| newest_of(&**chain).unwrap_or_default()).collect();
        // A process that had not heard of the stop may have taken the job further.
        let has_stopped_there = left.iter().all(Manifest::is_at_rest)
            && left.iter().any(|one| one.status() == Status::Stopped)
            && left
                .iter()
                .map(|one| (one.checkpoint, one.taken_at_millis))
                .fold((0, 0), |a, b| (a.0.max(b.0), a.1.max(b.1)))
                == (saved.checkpoint, saved.taken_at_millis);
        if has_stopped_there {
            self.started_from = Some(self.unreliable(&to));
            self.storage = Arc::new(MemoryStorage::default());
            self.slots =
                Some(self.world.random(|random| random.size(0..=4)) as u16).filter(|&slots| slots > 0);
        }
        has_stopped_there
    }

    fn unreliable(&self, storage: &Arc<dyn Storage>) -> Location {
        Location::from_storage(Arc::new(Unreliable::new(storage.clone(), self.world.clone(), self.failures)))
    }
}

fn newest_of(storage: &dyn Storage) -> Option<Manifest> {
    futures::executor::block_on(newest(storage)).ok().flatten().map(|(_, manifest)| manifest)
}
