//! What Kafka is to a job with slots, in memory: logs whose appends fail halfway, and a group whose members disagree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::task::Waker;

use flow_core::engine::{Fleet, Frame, Locking, Membership, SharedJob};
use flow_core::{
    Attachment, Barrier, Fallible, Fetch, Messages, Partition, Prepared, Progress, Sink, SinkContext,
    SinkWriter,
};

use super::world::World;

#[derive(Clone)]
pub(super) struct SimulatedFleet {
    world: World,
    failures: f64,
    shared: Arc<Mutex<Shared>>,
    /// The id of the job that it is a sink or a reader for.
    job: String,
}

#[derive(Default)]
struct Shared {
    /// By job and slot. A frame that was trimmed is none.
    logs: BTreeMap<(String, usize), Vec<Option<Vec<u8>>>>,
    members: Vec<u64>,
    /// Each rebalance moves every slot on to the next member.
    rebalances: usize,
    rebalances_left: usize,
}

impl SimulatedFleet {
    pub(super) fn new(world: World, rebalances: usize, failures: f64) -> Self {
        let shared = Shared { rebalances_left: rebalances, ..Shared::default() };
        Self { world, failures, shared: Arc::new(Mutex::new(shared)), job: String::new() }
    }

    fn of(&self, job: &SharedJob) -> Self {
        Self { job: job.id.clone(), ..self.clone() }
    }

    fn with_log<T>(&self, slot: usize, work: impl FnOnce(&mut Vec<Option<Vec<u8>>>) -> T) -> T {
        work(self.shared.locked().logs.entry((self.job.clone(), slot)).or_default())
    }

    fn chance(&self, probability: f64) -> bool {
        self.world.random(|random| random.chance(probability))
    }
}

impl std::fmt::Debug for SimulatedFleet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SimulatedFleet")
    }
}

fn offset(position: &[u8]) -> Fallible<usize> {
    Ok(str::from_utf8(position)?.parse()?)
}

impl Fleet for SimulatedFleet {
    fn join(&self, job: &SharedJob, _: bool) -> Fallible<Box<dyn Membership>> {
        let id = self.world.random(crate::Random::seed);
        self.shared.locked().members.push(id);
        Ok(Box::new(Member { fleet: self.clone(), id, slots: job.slots, believed: BTreeSet::new() }))
    }

    fn sink(&self, job: &SharedJob) -> Fallible<Arc<dyn Sink<Frame>>> {
        Ok(Arc::new(self.of(job)))
    }

    fn read(
        &self,
        job: &SharedJob,
        slot: u16,
        position: Option<&[u8]>,
        _: &Waker,
    ) -> Fallible<Box<dyn Partition<Vec<u8>>>> {
        Ok(Box::new(Reader { fleet: self.of(job), slot: slot.into(), next: position.map_or(Ok(0), offset)? }))
    }

    fn trim(&self, job: &SharedJob, slot: u16, position: &[u8]) -> Fallible {
        let before = offset(position)?;
        self.of(job).with_log(slot.into(), |log| log[..before].fill(None));
        Ok(())
    }

    fn remove(&self, job: &SharedJob) -> Fallible {
        (0..job.slots).for_each(|slot| self.of(job).with_log(slot.into(), |log| log.fill(None)));
        Ok(())
    }
}

impl Sink<Frame> for SimulatedFleet {
    fn writer(&self, _: &SinkContext) -> Fallible<Box<dyn SinkWriter<Frame>>> {
        Ok(Box::new(WriteAhead(Vec::new())))
    }

    fn commit_attached(&self, _: &[u8], attachment: &dyn Attachment) -> Fallible {
        let mut bytes = vec![0; attachment.size() as usize];
        attachment.read_at(0, &mut bytes)?;
        for (slot, frame) in flow_core::engine::codec::decode::<Vec<(usize, flow_core::Value)>>(&bytes)? {
            self.with_log(slot, |log| {
                log.push(<&[u8] as flow_core::FromValue>::from_value(&frame).map(<[u8]>::to_vec))
            });
            if self.chance(self.failures / 4.0) {
                return Err("the append failed, as the test asked".into());
            }
        }
        Ok(())
    }
}

struct WriteAhead(Vec<(u16, flow_core::Value)>);

impl SinkWriter<Frame> for WriteAhead {
    fn write(&mut self, messages: Messages<'_, Frame>) -> Fallible {
        self.0.extend(messages.map(|frame| (frame.value.slot, frame.value.bytes[..].into())));
        Ok(())
    }

    fn prepare(&mut self, _: &Barrier) -> Fallible<Vec<Prepared>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![Prepared::new([]).attach(flow_core::engine::codec::to_bytes(&std::mem::take(&mut self.0))?)])
    }
}

struct Reader {
    fleet: SimulatedFleet,
    slot: usize,
    next: usize,
}

impl Partition<Vec<u8>> for Reader {
    fn poll(&mut self, fetch: &mut Fetch<'_, Vec<u8>>) -> Fallible<Progress> {
        while !fetch.is_full() {
            let Some(frame) = self.fleet.with_log(self.slot, |log| log.get(self.next).cloned()) else {
                return Ok(Progress::CaughtUp);
            };
            fetch.push(frame.ok_or("a frame was trimmed before it was read")?, 1, &self.next)?;
            self.next += 1;
        }
        Ok(Progress::More)
    }

    fn position(&self) -> Vec<u8> {
        self.next.to_string().into_bytes()
    }
}

struct Member {
    fleet: SimulatedFleet,
    id: u64,
    slots: u16,
    /// It hears of a change late, so for a while a slot has two owners, or none.
    believed: BTreeSet<u16>,
}

impl Membership for Member {
    fn assigned(&mut self) -> Fallible<BTreeSet<u16>> {
        let group = &mut *self.fleet.shared.locked();
        if group.rebalances_left > 0 && self.fleet.chance(0.05) {
            (group.rebalances, group.rebalances_left) = (group.rebalances + 1, group.rebalances_left - 1);
        }
        if self.fleet.chance(0.4) {
            let owner =
                |slot: u16| group.members[(usize::from(slot) + group.rebalances) % group.members.len()];
            self.believed = (0..self.slots).filter(|&slot| owner(slot) == self.id).collect();
        }
        Ok(self.believed.clone())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.fleet.shared.locked().members.retain(|id| *id != self.id);
    }
}
