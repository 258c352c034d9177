//! The functions that a Rust program adds to SQL.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::engine::codec;
use flow_core::{Aggregate, Data, Error, Fallible, Result, Row, Schema, Timestamp, Type, Value};

use crate::aggregate::{AggregateCall, Aggregator, Custom, CustomAggregate, CustomState, Kind, Parts};
use crate::call::{Arguments, Call, Calling};
use crate::error::{Failure, Outcome, SqlError};
use crate::expr::{Expr, Op};
use crate::typed::{Typed, Typing};

#[derive(Debug, thiserror::Error)]
enum RegisteredError {
    #[error("`{signature}` is not a signature such as `mask(card string, keep int64) -> string`")]
    Signature { signature: String },
    #[error("it gave a {found}, which is no {wanted} as its signature says")]
    Result { found: &'static str, wanted: Type },
    #[error("its items have more than {limit} bytes; if that is meant, raise `limits.row_size`")]
    TooMany { limit: usize },
}

type Scalar = dyn Fn(&Row, usize) -> Fallible<Value> + Send + Sync;

#[derive(Clone)]
enum Body {
    /// It also gets the most bytes that its result may have.
    Scalar(Arc<Scalar>),
    Aggregate(Arc<dyn CustomAggregate>),
}

/// A function of your own, for expressions to call.
///
/// Its signature is written `mask(card string, keep int64) -> string`, in the types of columns. It gets its arguments as a
/// row, each converted to its parameter's type. If a parameter has `required` after its type and its argument is null, the
/// result is null, or the row is skipped, without a call. An error makes the row a bad one.
#[derive(Clone)]
pub struct Function {
    name: String,
    parameters: Schema,
    result: Type,
    body: Body,
}

flow_core::debug_by_name!(for Function);

/// Where a table function puts what it gives.
#[derive(Debug)]
pub struct Items {
    values: Vec<Value>,
    bytes: usize,
    limit: usize,
}

impl Items {
    /// Adds one. It fails once they take more than `limits.row_size`.
    pub fn push(&mut self, item: impl Into<Value>) -> Fallible {
        let item = item.into();
        self.bytes += size_of::<Value>() + item.heap_size();
        if self.bytes > self.limit {
            return Err(RegisteredError::TooMany { limit: self.limit }.into());
        }
        self.values.push(item);
        Ok(())
    }
}

fn parse(signature: &str) -> Result<(String, Schema, Type)> {
    let parts =
        signature.split_once('(').and_then(|(name, rest)| Some((name.trim(), rest.rsplit_once("->")?)));
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let wrong = || Error::invalid(RegisteredError::Signature { signature: signature.to_owned() });
    let (name, (parameters, result)) = parts.filter(|(name, _)| is_name(name)).ok_or_else(wrong)?;
    match format!("struct<{}>", parameters.trim().strip_suffix(')').ok_or_else(wrong)?).parse()? {
        Type::Struct(parameters) => Ok((name.to_lowercase(), parameters, result.parse()?)),
        _ => Err(wrong()),
    }
}

fn fitted(value: Value, kind: &Type) -> Fallible<Value> {
    Ok(value
        .fit(kind)
        .map_err(|value| RegisteredError::Result { found: value.type_name(), wanted: kind.clone() })?)
}

impl Function {
    /// One that gives a value for each row.
    pub fn scalar<V: Into<Value>>(
        signature: &str,
        call: impl Fn(&Row) -> Fallible<V> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (name, parameters, result) = parse(signature)?;
        Ok(Self {
            name,
            parameters,
            result,
            body: Body::Scalar(Arc::new(move |row, _| call(row).map(Into::into))),
        })
    }

    /// One that gives any number of items for each row, for `unnest`. Its signature has the type of one item, and an
    /// expression sees a list of them.
    pub fn table(
        signature: &str,
        call: impl Fn(&Row, &mut Items) -> Fallible + Send + Sync + 'static,
    ) -> Result<Self> {
        let (name, parameters, item) = parse(signature)?;
        let collect = move |row: &Row, limit| {
            let mut items = Items { values: Vec::new(), bytes: 0, limit };
            call(row, &mut items).map(|()| items.values.into())
        };
        Ok(Self {
            name,
            parameters,
            result: Type::List(Box::new(item)),
            body: Body::Scalar(Arc::new(collect)),
        })
    }

    /// One that sums rows up. Its accumulators are stored with the job's state, so their type must stay readable.
    pub fn aggregate<A: Aggregate<Row, Output: Into<Value>> + Sync>(
        signature: &str,
        aggregate: A,
    ) -> Result<Self> {
        let (name, parameters, result) = parse(signature)?;
        Ok(Self {
            name,
            parameters,
            result: result.clone(),
            body: Body::Aggregate(Arc::new(Registered { aggregate, result })),
        })
    }

    /// The same under another name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_lowercase(), ..self }
    }

    pub(crate) fn is_aggregate(&self) -> bool {
        matches!(self.body, Body::Aggregate(_))
    }

    /// An argument is converted only to a type that holds all its values.
    fn arguments(&self, typing: &Typing, arguments: Vec<Typed>) -> Fallible<Vec<Expr>> {
        let wrong =
            || SqlError::Arguments { function: self.name.clone(), wanted: self.parameters.to_string() };
        if arguments.len() != self.parameters.len() {
            return Err(wrong().into());
        }
        let convert = |(argument, parameter): (Typed, &flow_core::Column)| {
            let converted = typing.cast(argument.clone(), parameter.kind());
            let is_fitting_literal = converted.as_ref().is_ok_and(|value| value.as_literal().is_some());
            let is_wider = argument.is(|kind| {
                typing
                    .common(kind, parameter.kind())
                    .is_some_and(|common| common == *parameter.kind() || is_fitting_literal)
            });
            if is_wider { Ok(converted?.expr) } else { Err(wrong().into()) }
        };
        arguments.into_iter().zip(self.parameters.columns()).map(convert).collect()
    }

    /// Nothing says that it gives the same value each time, so it is never called while the job is built.
    pub(crate) fn call(&self, typing: &Typing, arguments: Vec<Typed>) -> Fallible<Typed> {
        let call = Call::new(format!("registered {}", self.name), run, self.result.clone(), &typing.settings);
        let call = call.calling(Calling::WithNulls).with_fixed(Some(Arc::new(self.clone())));
        Ok(Typed::new(Op::Call(Arc::new(call)).of(self.arguments(typing, arguments)?), self.result.clone()))
    }

    pub(crate) fn aggregate_call(
        &self,
        typing: &Typing,
        call: &AggregateCall<'_>,
        mut arguments: Vec<Typed>,
        place: &mut dyn FnMut(Aggregator) -> Expr,
    ) -> Fallible<Typed> {
        let Body::Aggregate(aggregate) = &self.body else { return self.call(typing, arguments) };
        let mut parts = Parts::new(typing, call, &mut arguments, place);
        let as_row = |of: &Arguments<'_>| {
            Ok(if let Type::Struct(fields) = of.call.result {
                row_of(of, fields).into()
            } else {
                Value::Null
            })
        };
        let arguments = self.arguments(typing, arguments)?.into_iter().map(|expr| Typed::NULL.with(expr));
        let row = typing.call_with_nulls("$arguments", as_row, arguments, Type::Struct(self.parameters));
        Ok(parts.of(Kind::Custom(aggregate.clone()), &row, self.result.clone()))
    }
}

/// None if a required one is null.
fn row_of(of: &Arguments<'_>, parameters: Schema) -> Option<Row> {
    Some(Row::of_values(parameters, of.all().cloned())).filter(|row| row.check_required().is_ok())
}

fn run(of: &Arguments<'_>) -> Outcome {
    let function: &Function = of.fixed();
    let (Body::Scalar(call), Some(row)) = (&function.body, row_of(of, function.parameters)) else {
        return Ok(Value::Null);
    };
    let value = call(&row, of.settings.row_size).and_then(|value| fitted(value, &function.result));
    value.map_err(|source| Failure::Registered { function: function.name.clone(), source }.into())
}

struct Registered<A> {
    aggregate: A,
    result: Type,
}

struct State<T>(T);

impl<T: Data> CustomState for State<T> {
    fn encoded(&self) -> Fallible<Vec<u8>> {
        Ok(codec::to_bytes(&self.0)?)
    }

    fn copy(&self) -> Box<dyn CustomState> {
        Box::new(Self(self.0.clone()))
    }
}

fn live<T: Data>(state: &mut Custom) -> Fallible<&mut T> {
    if let Custom::Stored(bytes) = state {
        *state = Custom::Live(Box::new(State(codec::decode::<T>(bytes)?)));
    }
    let Custom::Live(state) = state else { unreachable!("it has just been decoded") };
    let own = (&mut **state as &mut dyn Any).downcast_mut::<State<T>>();
    Ok(&mut own.unwrap_or_else(|| unreachable!("only its own aggregate makes a state live")).0)
}

impl<A: Aggregate<Row, Output: Into<Value>> + Sync> CustomAggregate for Registered<A> {
    fn of_row(&self, arguments: &Value, time: Timestamp) -> Fallible<Option<Custom>> {
        let Value::Struct(arguments) = arguments else { return Ok(None) };
        let mut state = self.aggregate.create();
        self.aggregate.add(&mut state, arguments, time).map(|()| Some(Custom::Live(Box::new(State(state)))))
    }

    fn merge(&self, state: &mut Custom, later: &Custom) -> Fallible {
        self.aggregate.merge(live(state)?, live(&mut later.clone())?)
    }

    fn finish(&self, state: Option<Custom>) -> Fallible<Value> {
        let mut accumulator = self.aggregate.create();
        if let Some(mut state) = state {
            std::mem::swap(&mut accumulator, live(&mut state)?);
        }
        fitted(self.aggregate.finish(accumulator)?.into(), &self.result)
    }
}

/// A program's own functions, by name. Case does not matter, and one of them hides a built-in one of its name.
#[derive(Clone, Default)]
#[must_use]
pub struct Functions(Arc<BTreeMap<String, Function>>);

flow_core::debug_by_name!(for Functions);

impl Functions {
    /// None.
    pub fn new() -> Self {
        Self::default()
    }

    /// With one more, which replaces any of its name.
    pub fn with(mut self, function: Function) -> Self {
        Arc::make_mut(&mut self.0).insert(function.name.clone(), function);
        self
    }

    /// With all that `other` has.
    pub fn merge(self, other: &Self) -> Self {
        other.0.values().cloned().fold(self, Self::with)
    }

    /// The one of this name, in lower case.
    pub fn get(&self, name: &str) -> Option<&Function> {
        self.0.get(name)
    }

    /// All names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
