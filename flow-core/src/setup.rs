//! Where a computation declares what it will use.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::column::{Absorb, Cell, new_column};
use crate::declarations::{
    BroadcastDeclaration, Declarations, SideOutput, StateDeclaration, StateKind, TimerDeclaration,
    WorkerStateDeclaration,
};
use crate::dynamic::{DynamicInput, RecordType};
use crate::encoding::shape::Shape;
use crate::hint::did_you_mean;
use crate::names::{name_id, state_name};
use crate::shared::SharedValues;
use crate::state::{Entries, Handle};
use crate::upgrade::{KeySpelling, Upgrade};
use crate::{
    Aggregate, AggregatingState, BroadcastState, Computation, Data, Error, EventQueue, ExternalState,
    ListState, MapState, Merge, Output, Record, ReducingState, Result, Row, Schema, Span, StateChange,
    StateName, StepConfig, TimeDomain, TimerStream, ValueState, WorkerState,
};

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error("{what} `{name}` is declared twice, as {first} and as {second}; give each its own name")]
    TwoTypes { what: &'static str, name: String, first: String, second: String },
    #[error("the names `{first}` and `{second}` have the same hash; change one")]
    SameHash { first: String, second: String },
    #[error("the output name `errors` is taken; send bad rows there with `reject`")]
    ErrorsOutput,
    #[error("the time to live of state `{name}` is {ttl}; make it positive")]
    Ttl { name: String, ttl: Span },
    #[error("parameter `{name}` is not set; among those that are, {hint}")]
    MissingParameter { name: String, hint: String },
    #[error("parameter `{name}` is wrong: {source}")]
    Parameter { name: String, source: serde_json::Error },
    #[error("{what} `{name}` has no schema; give it one in the document, the harness or the `StepConfig`")]
    NoSchema { what: &'static str, name: String },
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::invalid(error)
    }
}

/// Declares a computation's state, timers, inputs and outputs, and reads its parameters.
///
/// The function that takes this runs once when the pipeline is built and once for each worker, and must
/// declare the same each time. Connect to outside services in [`Computation::open`] instead.
pub struct Setup<'a, C: Computation> {
    pub(crate) config: &'a StepConfig,
    pub(crate) declared: Declarations,
    pub(crate) inputs: Vec<DynamicInput<C::Input>>,
    pub(crate) shared: SharedValues,
}

crate::debug_by_name!(<C: Computation> for Setup<'_, C>);

impl<C: Computation> Setup<'_, C> {
    /// Declares one value for each key.
    pub fn value<T: Data>(&mut self, name: impl Into<StateName>) -> Result<ValueState<T>> {
        self.keyed::<Option<T>>(name.into(), StateKind::Value, Shape::of::<T>()).map(ValueState::new)
    }

    /// Declares a sorted map for each key.
    pub fn map<K: Data + Ord, V: Data>(&mut self, name: impl Into<StateName>) -> Result<MapState<K, V>> {
        let shape = Shape::Map(Box::new([Shape::of::<K>(), Shape::of::<V>()]));
        self.keyed::<Entries<K, V>>(name.into(), StateKind::Map, shape).map(MapState::new)
    }

    /// Declares a sorted map for each key that messages only add to, which stays quick when state outgrows memory.
    ///
    /// If a computation has no other keyed state, `on_message` may be shown just the entries and timers that were added since
    /// the key was last stored. Before anything else sees the key, `merge` joins the values of all its parts.
    pub fn merging_map<K: Data + Ord, V: Data>(
        &mut self,
        name: &str,
        merge: Merge<V>,
    ) -> Result<MapState<K, V>> {
        let (map, is_exact) = (self.map(name)?, merge.is_exact());
        let absorb: Absorb<Entries<K, V>> =
            Arc::new(move |entries, later, pages| entries.absorb(later, &merge, pages));
        let state = &mut self.declared.states[map.index()];
        state.merges_exactly = Some(is_exact);
        state.new_column = Arc::new(move || new_column(Some(absorb.clone())));
        Ok(map)
    }

    /// Declares a list for each key.
    pub fn list<T: Data>(&mut self, name: impl Into<StateName>) -> Result<ListState<T>> {
        let shape = Shape::List(Box::new(Shape::of::<T>()));
        self.keyed::<Entries<u64, T>>(name.into(), StateKind::List, shape).map(ListState::new)
    }

    /// Declares a value for each key that `reduce` folds each new value into.
    pub fn reducing<T: Data>(
        &mut self,
        name: impl Into<StateName>,
        reduce: impl Fn(T, T) -> T + Send + 'static,
    ) -> Result<ReducingState<T>> {
        Ok(ReducingState::new(self.value(name)?, reduce))
    }

    /// Declares a running `aggregate` for each key.
    pub fn aggregating<T, A: Aggregate<T>>(
        &mut self,
        name: impl Into<StateName>,
        aggregate: A,
    ) -> Result<AggregatingState<T, A>> {
        Ok(AggregatingState::new(self.value(name)?, aggregate))
    }

    /// Declares a queue that puts each key's messages in event-time order, and a timer stream of the same name.
    pub fn event_queue<T: Data>(&mut self, name: &str) -> Result<EventQueue<T>> {
        Ok(EventQueue::new(self.map(name)?, self.timers(name, TimeDomain::EventTime)?))
    }

    /// Declares an external state, whose schema comes from the configuration. Its changes are a side output
    /// of the same name.
    pub fn external(&mut self, name: &str) -> Result<ExternalState<C::Key>> {
        let name = state_name(name);
        let schema = self.config.external_schemas.get(name).copied();
        let schema =
            schema.ok_or_else(|| SetupError::NoSchema { what: "external state", name: name.into() })?;
        let columns = schema.columns().iter();
        let shape =
            Shape::Struct(columns.map(|c| (c.name().into(), Shape::Plain(c.kind().to_string()))).collect());
        let rows = self.keyed::<Option<Row>>(name.into(), StateKind::External, shape)?;
        let changes =
            self.side_output(SideOutput::of::<StateChange<C::Key>>(name, RecordType::change::<C::Key>()))?;
        Ok(ExternalState::new(name, schema, ValueState::new(rows), changes))
    }

    /// Declares a list that belongs to the worker rather than to a key.
    pub fn worker_state<T: Data>(&mut self, name: &str) -> Result<WorkerState<T>> {
        let new = WorkerStateDeclaration::of::<T>(name);
        let index = declare(&mut self.declared.worker_states, new, |known, new| {
            same_type("worker state", name, known.name == new.name, [&known.record, &new.record])
        })?;
        Ok(WorkerState::new(index))
    }

    /// Declares a map that all keys can read. The builder's `with_broadcast` gives it its stream of changes.
    pub fn broadcast<K: Data + Ord, V: Data>(&mut self, name: &str) -> Result<BroadcastState<K, V>> {
        let new = BroadcastDeclaration::of::<K, V>(name);
        let index = declare(&mut self.declared.broadcasts, new, |known, new| {
            same_type("broadcast state", name, known.name == new.name, [&known.record, &new.record])
        })?;
        Ok(BroadcastState::new(index))
    }

    /// The one `T` that the step's workers share, such as a cache. It is not stored, so each start has a new one, and so
    /// has each slot.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.get()
    }

    /// Declares a stream of timers that go by `domain`.
    pub fn timers(&mut self, name: &str, domain: TimeDomain) -> Result<TimerStream> {
        let domain = self.config.timer_domains.get(name).copied().unwrap_or(domain);
        let stream = TimerStream { id: name_id("timers", name), domain };
        self.check_hash(stream.id, name)?;
        declare(
            &mut self.declared.timers,
            TimerDeclaration { name: name.to_owned(), stream },
            |known, _| {
                if known.name == name && known.stream != stream {
                    let [first, second] = [known.stream.domain, domain].map(|domain| format!("{domain:?}"));
                    return Err(SetupError::TwoTypes {
                        what: "timer stream",
                        name: name.into(),
                        first,
                        second,
                    });
                }
                Ok(known.name == name)
            },
        )?;
        Ok(stream)
    }

    /// Declares a side output. Metrics and the summary count those named `late`, `late.SOMETHING` and `dropped`.
    pub fn output<T: Record + Serialize>(&mut self, name: &str) -> Result<Output<T>> {
        self.side_output(SideOutput::of::<T>(name, RecordType::serializable::<T>()))
    }

    /// Declares that the input stream `name` carries `T`, and how that becomes the computation's input. This
    /// serves where streams are connected by name: in documents and in the harness.
    pub fn input<T: Data>(&mut self, name: &str, wrap: impl Fn(T) -> C::Input + Send + Sync + 'static) {
        self.inputs.push(DynamicInput::new(name, wrap));
    }

    /// Reads a parameter. One that may be missing is an `Option`.
    pub fn parameter<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let parameters = &self.config.parameters;
        let read = match parameters.get(name) {
            Some(value) => T::deserialize(value)
                // YSON specs spell booleans as bare words too.
                .or_else(|error| match value.as_str().and_then(|text| text.parse::<bool>().ok()) {
                    Some(flag) => T::deserialize(serde_json::Value::Bool(flag)),
                    None => Err(error),
                })
                .map_err(|source| SetupError::Parameter { name: name.to_owned(), source }),
            None => T::deserialize(serde_json::Value::Null).map_err(|_| SetupError::MissingParameter {
                name: name.to_owned(),
                hint: did_you_mean(name, parameters.keys()),
            }),
        };
        Ok(read?)
    }

    /// The schema of an untyped stream, for building rows.
    pub fn schema(&self, stream: &str) -> Result<Schema> {
        let schema = self.config.stream_schemas.get(stream).copied();
        Ok(schema.ok_or_else(|| SetupError::NoSchema { what: "stream", name: stream.into() })?)
    }

    /// Where a relative path in a parameter starts: for a step of a document, at its folder.
    pub fn base(&self) -> &std::path::Path {
        &self.config.base
    }

    /// Records something that the meaning of the stored state depends on, such as a window's size. A job
    /// refuses to resume once it differs.
    pub fn setting(&mut self, name: &str, value: impl ToString) {
        self.declared.settings.insert(name.to_owned(), value.to_string());
    }

    /// A setting whose `value` may hold a secret. Checkpoints and messages get `shown` in its place.
    #[doc(hidden)]
    pub fn secret_setting(&mut self, name: &str, value: &str, shown: &str) {
        self.setting(name, value);
        if shown != value {
            self.declared.shown_settings.insert(name.to_owned(), shown.to_owned());
        }
    }

    /// Lets a job resume after the setting `name` has changed, if `judge` gives an [`Upgrade`] for its stored value.
    pub fn upgrade(&mut self, name: &str, judge: impl Fn(&str) -> Option<Upgrade> + Send + Sync + 'static) {
        self.declared.upgrades.insert(name.to_owned(), Arc::new(judge));
    }

    #[doc(hidden)]
    pub fn spell_keys(&mut self, spelling: Arc<dyn KeySpelling>) {
        self.declared.key_spelling = Some(spelling);
    }

    #[doc(hidden)]
    pub fn name_key_columns(&mut self, columns: Schema) {
        self.declared.key_columns = Some(columns);
    }

    /// Refuses inputs that have no event time.
    pub fn require_event_time(&mut self) {
        self.declared.needs_event_time = true;
    }

    /// Accepts inputs that have no event time, though event-time timers then fire only when input ends. Without this,
    /// such a timer, queue or time to live is an error, unless it is a timer for [`Timestamp::MAX`](crate::Timestamp::MAX).
    pub fn allow_no_event_time(&mut self) {
        self.declared.works_without_event_time = true;
    }

    /// Takes the inputs that come only from tables to have no time. They hold no watermark back, here or in any later step.
    pub fn look_up_tables(&mut self) {
        self.declared.looks_up_tables = true;
    }

    /// Keeps the output watermark `delay` behind the input's, for results that are that much older.
    pub fn delay_watermark(&mut self, delay: Span) {
        self.declared.watermark_delay = delay.max(Span::ZERO);
    }

    /// Promises that timers stop setting timers by themselves. Without this, timers set by timers after the
    /// end of input are dropped, or a periodic one would never end.
    pub fn drain_completely(&mut self) {
        self.declared.drains_completely = true;
    }

    /// Lets the runtime hold messages until the watermark is about to pass them, and hand them over sorted, which saves
    /// storing them. It does so only while they fit in memory and no checkpoint comes. So ask
    /// [`is_in_time_order`](crate::KeyContext::is_in_time_order) for each, and queue the others in state.
    pub fn prefer_time_order(&mut self) {
        self.declared.prefers_time_order = true;
    }

    /// Keeps its bad rows from failing the job when nothing reads `errors`. They are then counted and logged. The same
    /// goes for a source that feeds nothing but the broadcast states of such steps.
    pub fn tolerate_bad_rows(&mut self) {
        self.declared.tolerates_bad_rows = true;
    }

    /// Tells the status page what its output waits for, where that is not the watermark, as in "the end of input".
    pub fn waits_for(&mut self, what: impl ToString) {
        self.declared.waits_for = Some(what.to_string());
    }

    fn side_output<T>(&mut self, new: SideOutput) -> Result<Output<T>> {
        if new.name == "errors" {
            return Err(SetupError::ErrorsOutput.into());
        }
        let index = declare(&mut self.declared.outputs, new, |known, new| {
            same_type("output", &new.name, known.name == new.name, [&known.record, &new.record])
        })?;
        Ok(Output { index, record: PhantomData })
    }

    fn keyed<S: Cell>(&mut self, name: StateName, kind: StateKind, shape: Shape) -> Result<Handle> {
        let StateName { name, version, ttl } = name;
        if let Some((_, ttl)) = ttl.filter(|(_, ttl)| *ttl <= Span::ZERO) {
            return Err(SetupError::Ttl { name, ttl }.into());
        }
        let id = name_id("state", &name);
        self.check_hash(id, &name)?;
        let new = StateDeclaration {
            name,
            id,
            kind,
            version,
            ttl,
            shape,
            cell: TypeId::of::<S>(),
            rust_type: S::rust_type(),
            merges_exactly: None,
            new_column: Arc::new(|| new_column::<S>(None)),
            check_samples: S::check_samples,
        };
        let index = declare(&mut self.declared.states, new, |known, new| {
            let identity = |state: &StateDeclaration| (state.cell, state.kind, state.version, state.ttl);
            if known.name == new.name && identity(known) != identity(new) {
                let (first, second) = (known.describe(), new.describe());
                return Err(SetupError::TwoTypes { what: "state", name: new.name.clone(), first, second });
            }
            Ok(known.name == new.name)
        })?;
        Ok(Handle { index, id, ttl })
    }

    fn check_hash(&self, id: u32, name: &str) -> Result<(), SetupError> {
        let states = self.declared.states.iter().map(|state| (state.id, &state.name));
        let timers = self.declared.timers.iter().map(|timers| (timers.stream.id, &timers.name));
        match states.chain(timers).find(|(known_id, known)| *known_id == id && *known != name) {
            Some((_, known)) => Err(SetupError::SameHash { first: known.clone(), second: name.to_owned() }),
            None => Ok(()),
        }
    }
}

/// The index of the declaration that `is_same` as `new`, which is added if there is none.
fn declare<D>(
    declared: &mut Vec<D>,
    new: D,
    is_same: impl Fn(&D, &D) -> Result<bool, SetupError>,
) -> Result<usize, SetupError> {
    for (index, known) in declared.iter().enumerate() {
        if is_same(known, &new)? {
            return Ok(index);
        }
    }
    declared.push(new);
    Ok(declared.len() - 1)
}

fn same_type(
    what: &'static str,
    name: &str,
    same_name: bool,
    [first, second]: [&RecordType; 2],
) -> Result<bool, SetupError> {
    if same_name && first.id != second.id {
        let (first, second) = (first.name.clone(), second.name.clone());
        return Err(SetupError::TwoTypes { what, name: name.to_owned(), first, second });
    }
    Ok(same_name)
}
