//! One request, from its starting state to its response.

use flow_core::engine::{Backend, Payload, Placement, RecordType, StateKind, TimerEntry, codec};
use flow_core::{Clock, Error, Key, Message, Result, Row, Schema, Timestamp};
use flow_spec::ComputationOutline;
use flow_spec::engine::{Instance, RowMaker};
use flow_state::engine::{KeyedState, Resources};
use flow_state::{MemoryBudget, StateBackend};

use super::keys::KeyColumns;
use super::recorder::Recorder;
use super::request::Given;
use super::{ComputationHarness, EmittedMessage, Request, Response, StateView};
use crate::PendingTimer;
use crate::error::HarnessError;

struct Call<'a> {
    harness: &'a ComputationHarness,
    outline: &'a ComputationOutline,
    keys: KeyColumns,
    instance: Box<dyn Instance>,
    backend: Recorder,
    messages: Vec<EmittedMessage>,
}

pub(super) fn run(
    harness: &ComputationHarness,
    outline: &ComputationOutline,
    request: Request,
) -> Result<Response> {
    request.first_error.map_or(Ok(()), Err)?;
    let (started, mut call) = (harness.clock.now(), Call::new(harness, outline)?);
    let full = call.load(request.states)?;
    let mut watermarks = vec![Timestamp::MIN; outline.inputs().len()];
    for (stream, time) in request.watermarks {
        watermarks[call.input(&stream)?] = time;
    }
    call.instance.open(&mut call.backend, started, &watermarks)?;
    for (name, change) in &request.broadcasts {
        let names = || call.instance.declared().broadcasts.iter().map(|state| &state.name);
        let state = names().position(|known| known == name);
        let state = state.ok_or_else(|| HarnessError::unknown("broadcast state", name, names()))?;
        call.instance.on_broadcast(&mut call.backend, state, change)?;
    }
    call.collect()?;
    for batch in request.messages.chunk_by(|a, b| a.stream == b.stream) {
        let input = call.input(&batch[0].stream)?;
        let messages = batch.iter().map(|given| call.prepare(input, given)).collect::<Result<_>>()?;
        call.instance.on_messages(&mut call.backend, input, messages)?;
        call.collect()?;
    }
    for (stream, key, trigger) in request.timers {
        call.fire(&stream, key, trigger)?;
    }
    match harness.clock.now() - started {
        took if took > harness.time_limit => {
            Err(HarnessError::TimeLimit { took, limit: harness.time_limit }.into())
        }
        _ => call.respond(full),
    }
}

impl<'a> Call<'a> {
    fn new(harness: &'a ComputationHarness, outline: &'a ComputationOutline) -> Result<Self> {
        let function = harness.registry.find_function(
            outline.function().ok_or_else(|| HarnessError::BuiltIn { name: outline.name().to_owned() })?,
        )?;
        let config = harness
            .external_schemas
            .iter()
            .fold(outline.config(), |config, (name, schema)| config.external_schema(name, *schema));
        let instance = function.instance(
            &config,
            Placement { inputs: outline.inputs().to_vec(), ..Placement::alone(outline.name()) },
        )?;
        let declared = instance.declared();
        let is_known = |name: &String| {
            outline.outputs().contains(name)
                || declared
                    .states
                    .iter()
                    .any(|state| state.name == *name && state.kind == StateKind::External)
        };
        if let Some(output) = declared.outputs.iter().find(|output| !is_known(&output.name)) {
            return Err(HarnessError::UndeclaredOutput {
                output: output.name.clone(),
                declared: outline.outputs().to_vec(),
            }
            .into());
        }
        let resources = Resources::new(StateBackend::Memory, MemoryBudget::default(), std::env::temp_dir())?
            .checking_every_value();
        let backend = Recorder {
            state: KeyedState::new(&resources, declared, 1, 0..1, "request"),
            modified: Default::default(),
            timed: Default::default(),
        };
        Ok(Self { harness, outline, keys: KeyColumns::of(outline), instance, backend, messages: Vec::new() })
    }

    fn load(&mut self, states: Vec<(String, Key, Vec<u8>)>) -> Result<StateView> {
        let (declared, mut view) = (
            &self.instance.declared().states,
            StateView { key_columns: self.keys.clone(), ..StateView::default() },
        );
        for (name, key, bytes) in states {
            if let Some((wanted, row)) = self
                .harness
                .external_schemas
                .get(&name)
                .zip(codec::decode::<Row>(&bytes).ok())
                .filter(|(wanted, row)| row.schema() != **wanted)
            {
                return Err(
                    HarnessError::StateSchema { state: name, wanted: *wanted, found: row.schema() }.into()
                );
            }
            view.insert(&name, self.keys.canonical(key), bytes);
        }
        for (name, keys) in &view.states {
            let unknown = || HarnessError::unknown("state", name, declared.iter().map(|state| &state.name));
            let state = declared.iter().position(|state| state.name == *name).ok_or_else(unknown)?;
            for (key, bytes) in keys.iter().filter(|(_, bytes)| !bytes.is_empty()) {
                self.backend.select(key.clone())?;
                self.backend.state.import(state, bytes)?;
            }
        }
        Ok(view)
    }

    fn input(&self, stream: &str) -> Result<usize> {
        let inputs = self.outline.inputs();
        inputs
            .iter()
            .position(|input| input == stream)
            .ok_or_else(|| HarnessError::unknown("input stream", stream, inputs))
    }

    fn prepare(
        &self,
        input: usize,
        Given { stream, key, message, record }: &Given,
    ) -> Result<(Key, Message<Payload>)> {
        let (wanted, mut message) = (self.instance.input_type(input), message.clone());
        let wants_rows = wanted.id == RecordType::of::<Row>().id;
        if !wants_rows && record.id != wanted.id && message.value.get::<Row>().is_none() {
            return Err(HarnessError::Type {
                stream: stream.clone(),
                wanted: wanted.name.clone(),
                found: record.name.clone(),
            }
            .into());
        }
        if let Some(row) = self.as_row(stream, &message.value, record)?.filter(|_| wants_rows) {
            message.value = Payload::new(row);
        }
        let key = match key {
            Some(given) => self.keys.canonical(given.clone()),
            None if self.harness.need_keys.iter().any(|name| name == self.outline.name()) => {
                return Err(
                    HarnessError::Key { stream: stream.clone(), source: "there is no spec".into() }.into()
                );
            }
            None => self
                .keys
                .in_message(stream, &message.value, record)
                .map_err(|source| HarnessError::Key { stream: stream.clone(), source })?,
        };
        Ok((key, message))
    }

    /// Checks a message against its stream's type and schema, as far as those are known.
    fn as_row(&self, stream: &str, payload: &Payload, record: &RecordType) -> Result<Option<Row>> {
        if let Some(wanted) = self
            .harness
            .registry
            .record_type(stream)
            .filter(|wanted| wanted.id != record.id && payload.get::<Row>().is_none())
        {
            return Err(HarnessError::Type {
                stream: stream.to_owned(),
                wanted: wanted.name.clone(),
                found: record.name.clone(),
            }
            .into());
        }
        let row = |schema: Schema| {
            RowMaker::new(stream, record.clone(), schema).row(payload).map_err(Error::invalid)
        };
        self.outline.schema_of(stream).map(row).transpose()
    }

    fn fire(&mut self, stream: &str, key: Key, trigger: Timestamp) -> Result<()> {
        let streams = &self.instance.declared().timers;
        let unknown =
            || HarnessError::unknown("timer stream", stream, streams.iter().map(|declared| &declared.name));
        let declared = streams.iter().find(|declared| declared.name == stream).ok_or_else(unknown)?;
        let (domain, timer) =
            (declared.stream.domain(), TimerEntry { trigger, stream: declared.id(), event_time: trigger });
        self.backend.select(self.keys.canonical(key))?;
        self.backend.cancel_timer(domain, timer.stream, trigger);
        self.instance.on_timer(&mut self.backend, domain, timer)?;
        self.collect()
    }

    fn collect(&mut self) -> Result<()> {
        let emitted = self.instance.take_emitted();
        let sides = &self.instance.declared().outputs;
        let candidates: Vec<String> = self
            .outline
            .outputs()
            .iter()
            .filter(|name| sides.iter().all(|side| side.name != **name))
            .cloned()
            .collect();
        let main = match &candidates[..] {
            _ if emitted.main.is_empty() => None,
            [only] => Some((only.clone(), self.instance.output_type(), emitted.main)),
            _ => return Err(HarnessError::NoMainOutput { candidates }.into()),
        };
        let sides = sides
            .iter()
            .zip(emitted.sides)
            .map(|(side, messages)| (side.name.clone(), side.record.clone(), messages));
        for (stream, record, messages) in
            main.into_iter().chain(sides).filter(|(stream, ..)| self.outline.outputs().contains(stream))
        {
            for message in messages {
                self.messages.push(EmittedMessage {
                    row: self.as_row(&stream, &message.value, &record)?,
                    stream: stream.clone(),
                    message,
                });
            }
        }
        Ok(())
    }

    fn respond(mut self, mut full: StateView) -> Result<Response> {
        let (declared, state) = (self.instance.declared(), &mut self.backend.state);
        let (mut modified, mut timers) =
            (StateView { key_columns: self.keys, ..StateView::default() }, Vec::new());
        // This reports a value that would not read back as it was written.
        state.tidy()?;
        for (index, key) in self.backend.modified {
            state.select(key.clone())?;
            let bytes = state.export(index)?;
            full.insert(&declared.states[index].name, key.clone(), bytes.clone());
            modified.insert(&declared.states[index].name, key, bytes);
        }
        for key in self.backend.timed {
            state.select(key.clone())?;
            for (_, TimerEntry { trigger, stream, event_time }) in state.timers() {
                let stream = declared.timers.iter().find(|declared| declared.id() == stream);
                timers.extend(stream.map(|stream| PendingTimer {
                    trigger,
                    stream: stream.name.clone(),
                    key: key.clone(),
                    event_time,
                }));
            }
        }
        timers.sort();
        Ok(Response {
            messages: self.messages,
            streams: self.outline.outputs().to_vec(),
            timers,
            full,
            modified,
        })
    }
}
