//! Opens a processor, empty or from a snapshot.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use flow_core::engine::{Declarations, Driver, Factory, Placement, state_name, waker};
use flow_core::{Clock, Computation, Error, KeyType, Result, StepConfig, SystemClock, Timestamp};

use super::error::ProcessorError;
use super::snapshot::{Contents, ProcessorSnapshot};
use super::{Condition, KeyedProcessor};
use crate::keyed::{Amendments, KeyedState, StoredPiece};
use crate::outline::{StoredState, stored_settings, upgrades_from};
use crate::resources::Resources;
use crate::{MemoryBudget, StateBackend};

/// Stored keys start with their group, so this is a part of the snapshots' format.
const KEY_GROUPS: u16 = 16;
/// Samples cannot be made of every type of key, so the first real keys are checked too.
const CHECKED_KEYS: usize = 4096;

/// The options of a [`KeyedProcessor`].
#[must_use]
pub struct KeyedProcessorBuilder<C: Computation> {
    factory: Factory<C>,
    name: &'static str,
    config: StepConfig,
    backend: StateBackend,
    memory: MemoryBudget,
    state_dir: PathBuf,
    inputs: Vec<String>,
    clock: Arc<dyn Clock>,
    emits_bad_rows: bool,
    snapshot: Option<ProcessorSnapshot>,
    may_drop: Vec<String>,
    checks_everything: bool,
}

flow_core::debug_by_name!(<C: Computation> for KeyedProcessorBuilder<C>);

impl<C: Computation> KeyedProcessorBuilder<C> {
    pub(super) fn new(factory: Factory<C>) -> Self {
        Self {
            factory,
            name: "processor",
            config: StepConfig::new(),
            backend: StateBackend::default(),
            memory: MemoryBudget::default(),
            state_dir: std::env::temp_dir(),
            inputs: vec!["input".to_owned()],
            clock: Arc::new(SystemClock),
            emits_bad_rows: false,
            snapshot: None,
            may_drop: Vec::new(),
            checks_everything: false,
        }
    }

    /// Gives the computation parameters and schemas.
    pub fn config(self, config: StepConfig) -> Self {
        Self { config, ..self }
    }

    /// Where state goes that is not in the cache: RocksDB unless set.
    pub fn state(self, backend: StateBackend) -> Self {
        Self { backend, ..self }
    }

    /// The memory to keep to: 1 GiB unless set. Several processors may share one budget.
    pub fn memory(self, memory: MemoryBudget) -> Self {
        Self { memory, ..self }
    }

    /// Where it makes its scratch folder, which does not outlive it: the system's temporary folder unless set.
    pub fn state_dir(self, state_dir: impl Into<PathBuf>) -> Self {
        Self { state_dir: state_dir.into(), ..self }
    }

    /// Names its inputs, each with a watermark of its own. Unless set, there is one, named `input`.
    pub fn inputs(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { inputs: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// The wall clock: the machine's unless set.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Whether a bad row is [handed over](crate::Emitted::BadRow). Unless set, it fails the call.
    pub fn emit_bad_rows(self, emits_bad_rows: bool) -> Self {
        Self { emits_bad_rows, ..self }
    }

    /// Goes on from a snapshot, if there is one. It may be of the other backend, and stays as it is.
    ///
    /// Opening fails if the computation would misread or lose any of it.
    pub fn restore<'a>(self, snapshot: impl Into<Option<&'a ProcessorSnapshot>>) -> Self {
        Self { snapshot: snapshot.into().cloned(), ..self }
    }

    /// Lets a restore leave out this state or timer stream, if it has changed or is gone from the computation.
    pub fn drop_state(mut self, name: &str) -> Self {
        self.may_drop.push(state_name(name).to_owned());
        self
    }

    /// For the harness: checks that every key and every value comes back from storage unchanged, which is slow.
    #[doc(hidden)]
    pub fn under_test(self) -> Self {
        Self { name: "under test", checks_everything: true, ..self }
    }

    /// Makes the computation, restores its state, and calls [`Computation::open`].
    pub fn open(self) -> Result<KeyedProcessor<C>> {
        if self.inputs.is_empty() {
            return Err(ProcessorError::NoInputs.into());
        }
        let woken = Arc::new(AtomicBool::new(false));
        let flag = woken.clone();
        let placement = Placement {
            inputs: self.inputs.clone(),
            errors_are_read: self.emits_bad_rows,
            waker: waker(move || flag.store(true, SeqCst)),
            ..Placement::alone(self.name)
        };
        let driver = Driver::new(&self.factory, &self.config, placement)?;
        let mut declared = driver.declared().clone();
        declared.check_types::<C::Key>()?;
        if let Some(shape) = C::Key::shape() {
            declared.settings.entry("key".to_owned()).or_insert_with(|| shape.to_string());
        }

        let mut resources = Resources::new(self.backend, self.memory, self.state_dir)?;
        resources.checks_every_value = self.checks_everything;
        // The standard library seeds its hashers from the operating system.
        let writer = RandomState::new().hash_one(std::process::id());
        let checks_all_keys = self.checks_everything || C::Key::check_type()?;
        let mut processor = KeyedProcessor {
            driver,
            state: KeyedState::new(&resources, &declared, KEY_GROUPS, 0..KEY_GROUPS, &format!("{writer:x}")),
            resources,
            clock: self.clock,
            inputs: self.inputs.into_iter().map(|name| (name, Timestamp::MIN)).collect(),
            side_outputs: declared.outputs.iter().map(|output| output.name.as_str().into()).collect(),
            queue: VecDeque::new(),
            keys_to_check: if checks_all_keys { usize::MAX } else { CHECKED_KEYS },
            woken,
            sent: Timestamp::MIN,
            outline: Contents {
                writer,
                settings: stored_settings(&declared),
                states: StoredState::all_of(&declared),
                ..Contents::default()
            },
            condition: Condition::Opened,
            has_finished: false,
            takes_messages_after_end: self.checks_everything,
        };
        if let Some(snapshot) = &self.snapshot {
            processor.restore(snapshot, &declared, &self.may_drop)?;
        }
        processor.driver.set_clock(processor.clock.now());
        processor.driver.open(&mut processor.state)?;
        Ok(processor)
    }
}

impl<C: Computation> KeyedProcessor<C> {
    fn restore(
        &mut self,
        snapshot: &ProcessorSnapshot,
        declared: &Declarations,
        may_drop: &[String],
    ) -> Result<()> {
        let stored = &snapshot.contents;
        let upgrades = upgrades_from(&stored.settings, declared, true)
            .map_err(|[setting, stored, now]| ProcessorError::Setting { setting, stored, now })?;
        let dropped = states_to_drop(&upgrades, stored, declared, may_drop)?;
        let mismatch = |index: usize, key: &_, error| {
            let state = &declared.states[index];
            let before = stored.states.iter().find(|before| before.id == state.id);
            Error::from(ProcessorError::State {
                state: state.name.clone(),
                stored: before.map(StoredState::shape).unwrap_or_default().to_string(),
                now: state.shape.to_string(),
                detail: format!(", and for key {key} {error}"),
            })
        };
        let piece = StoredPiece { groups: 0..KEY_GROUPS, snapshot: snapshot.working_copy(&self.resources)? };
        let dropped_ids: Vec<_> =
            dropped.iter().filter(|state| !state.is_of_worker()).map(|state| state.id).collect();
        self.state.restore(
            &[piece],
            &Amendments { dropped: dropped_ids, upgrades, only_keys_of: None },
            &mismatch,
        )?;

        for (name, list) in self.driver.worker_states() {
            let is_dropped = dropped.iter().any(|state| state.is_of_worker() && state.name == name);
            if let Some(bytes) = stored.worker_states.get(name).filter(|_| !is_dropped) {
                list.append(bytes).map_err(Error::invalid)?;
            }
        }
        for broadcast in &stored.broadcasts {
            let state = &broadcast.state;
            match broadcast.conflict_with(declared) {
                None => broadcast.restore_into(&mut self.driver)?,
                Some(_) if may_drop.contains(&state.name) => {}
                Some((now, detail)) => {
                    let (state, stored) = (state.name.clone(), state.describe());
                    return Err(ProcessorError::State { state, stored, now, detail }.into());
                }
            }
        }
        for input in 0..self.inputs.len() {
            let watermark = stored.input_watermarks.get(&self.inputs[input].0).unwrap_or(&stored.watermark);
            self.raise_watermarks([input], Timestamp::from_millis(*watermark));
        }
        self.has_finished = stored.has_finished;
        Ok(())
    }
}

/// Fails if anything that is stored would be misread or lost, and the user has not named it.
fn states_to_drop<'a>(
    upgrades: &[flow_core::Upgrade],
    stored: &'a Contents,
    declared: &Declarations,
    may_drop: &[String],
) -> Result<Vec<&'a StoredState>> {
    let states = StoredState::all_of(declared);
    let mut dropped = Vec::new();
    for old in stored.states.iter().filter(|old| !old.is_rewritten_by(upgrades)) {
        let is_named = may_drop.contains(&old.name);
        let new = old.among(&states);
        match new.map_or(Some(String::new()), |new| old.conflict_with(new, is_named)) {
            None => {}
            Some(_) if is_named => dropped.push(old),
            Some(detail) => {
                let now = new.map_or("missing".to_owned(), StoredState::describe);
                return Err(ProcessorError::State {
                    state: old.name.clone(),
                    stored: old.describe(),
                    now,
                    detail,
                }
                .into());
            }
        }
    }
    Ok(dropped)
}
