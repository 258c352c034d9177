//! A registered computation, with its types erased so that streams can be connected to it by name.

mod instance;
mod rows;

use std::rc::Rc;

use flow_core::engine::{Driver, DynamicInput, Factory, Payload, Placement, RecordType};
use flow_core::{BadRow, Computation, Data, Error, Fallible, Key, Result, Row, Schema, StepConfig};
use flow_runtime::{KeyedStream, StepStream, Stream};
use serde::Serialize;

pub use instance::{Emitted, Instance};
pub use rows::RowMaker;

use crate::keying::KeySettings;
use flow_options::engine::Fault;

/// The setting in which a function records the schema of its key.
pub const KEY_COLUMNS: &str = "key columns";

type KeyOf = Box<dyn Fn(&Row) -> Fallible<Key> + Send + Sync>;

pub struct Input {
    pub(crate) name: String,
    pub(crate) rows: Stream<Row>,
    pub(crate) key: KeyOf,
}

/// Attaches a reader only when called, since rows that nobody reads should cost nothing.
type Lazy<T> = Rc<dyn Fn() -> T>;
type SideByName = Rc<dyn Fn(&str) -> Option<(Stream<Payload>, RecordType)>>;

pub struct Connected {
    pub(crate) main: Lazy<Stream<Payload>>,
    pub(crate) main_type: RecordType,
    pub(crate) side: SideByName,
    pub(crate) errors: Vec<Stream<BadRow>>,
}

pub trait AnyComputation: Send + Sync {
    fn instance(&self, config: &StepConfig, placement: Placement) -> Result<Box<dyn Instance>>;

    /// The names of the inputs that it declares, and of its side outputs.
    fn streams(&self, name: &str, config: &StepConfig) -> Result<(Vec<String>, Vec<String>)>;

    /// Adds it to a pipeline. `key` describes the key, to refuse another under its state.
    fn connect(
        &self,
        name: &str,
        config: StepConfig,
        key: (Schema, KeySettings),
        inputs: Vec<Input>,
    ) -> Result<Connected>;
}

/// A computation that declares no inputs takes its own input type on every stream.
fn input_named<C: Computation<Input: Data>>(
    driver: &Driver<C>,
    name: &str,
) -> Result<DynamicInput<C::Input>> {
    match driver.dynamic_inputs() {
        [] => Ok(DynamicInput::new(name, |input| input)),
        declared => declared.iter().find(|input| input.name == name).cloned().ok_or_else(|| {
            Error::invalid(Fault::unknown(
                "input of the function named",
                name,
                declared.iter().map(|input| &input.name),
            ))
        }),
    }
}

impl<C: Computation<Input: Data, Output: Serialize>> AnyComputation for Factory<C> {
    fn instance(&self, config: &StepConfig, placement: Placement) -> Result<Box<dyn Instance>> {
        let names = placement.inputs.clone();
        let driver = Driver::new(self, config, placement)?;
        let inputs = names.iter().map(|name| input_named(&driver, name)).collect::<Result<_>>()?;
        Ok(Box::new(instance::Typed { driver, inputs }))
    }

    fn streams(&self, name: &str, config: &StepConfig) -> Result<(Vec<String>, Vec<String>)> {
        let driver = Driver::new(self, config, Placement::alone(name))?;
        let inputs = driver.dynamic_inputs().iter().map(|input| input.name.clone());
        let side_outputs = driver.declared().outputs.iter().map(|output| output.name.clone());
        Ok((inputs.collect(), side_outputs.collect()))
    }

    fn connect(
        &self,
        name: &str,
        config: StepConfig,
        key: (Schema, KeySettings),
        inputs: Vec<Input>,
    ) -> Result<Connected> {
        let (driver, mut keyed, mut errors) =
            (Driver::new(self, &config, Placement::alone(name))?, None, Vec::new());
        for Input { name: stream, rows, key } in inputs {
            let (input, position) = (input_named(&driver, &stream)?, format!("{name}: a row of `{stream}`"));
            let converted = rows.try_filter_map(name, move |row, _| {
                let key = key(&row)?;
                let unfit = |error| {
                    BadRow::new(
                        &position,
                        format_args!("it cannot be read as {}: {error}", input.record.name),
                        row.to_string(),
                    )
                };
                Ok(Some((key, input.read(&row).map_err(unfit)?)))
            });
            errors.push(converted.errors());
            let one = KeyedStream::from_pairs(&converted.named(&stream), String::new(), Ok);
            keyed =
                Some(keyed.map_or_else(|| one.clone(), |others: KeyedStream<C::Key, _>| others.union(&one)));
        }
        let factory = self.clone();
        let step: Rc<StepStream<C::Output>> = keyed
            .ok_or_else(|| Error::invalid(Fault::Missing { key: "from".to_owned() }))?
            .process_with(name, config, move |setup| {
                setup.setting(KEY_COLUMNS, key.0);
                key.1.declare(setup);
                factory(setup)
            })
            .into();
        errors.push(step.errors());
        let main = step.clone();
        Ok(Connected {
            main: Rc::new(move || main.map(Payload::new)),
            main_type: RecordType::serializable::<C::Output>(),
            side: Rc::new(move |name| step.boxed_output(name)),
            errors,
        })
    }
}
