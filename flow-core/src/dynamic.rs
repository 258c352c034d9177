//! Streams that are connected by name at run time, as in documents and the harness.

use std::any::{Any, TypeId};
use std::sync::Arc;

use serde::Serialize;

use crate::names::short_type_name;
use crate::{Data, Fallible, Key, KeyType, Record, Row, StateChange};

/// A record of a type known only at run time.
pub struct Payload {
    value: Box<dyn Any + Send>,
    type_name: fn() -> String,
    clone: fn(&dyn Any) -> Option<Payload>,
}

impl Payload {
    pub fn new<T: Record>(value: T) -> Self {
        let clone = |value: &dyn Any| value.downcast_ref::<T>().cloned().map(Self::new);
        Self { value: Box::new(value), type_name: short_type_name::<T>, clone }
    }

    pub fn type_name(&self) -> String {
        (self.type_name)()
    }

    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.value.downcast_ref()
    }

    pub fn take<T: 'static>(self) -> Result<T, Self> {
        self.value.downcast().map(|value| *value).map_err(|value| Self { value, ..self })
    }
}

impl Clone for Payload {
    fn clone(&self) -> Self {
        (self.clone)(&*self.value).unwrap_or_else(|| unreachable!("`clone` was made for this value's type"))
    }
}

/// A record in a form that needs no Rust type.
#[derive(Debug, Clone)]
pub enum Untyped {
    Row(Row),
    Fields(serde_json::Value),
    Change(Key, Option<Row>),
}

#[derive(Clone)]
pub struct RecordType {
    pub id: TypeId,
    pub name: String,
    untype: fn(&Payload) -> Option<Fallible<Untyped>>,
    /// A record of this type as JSON, for people.
    pub to_json: fn(&dyn Any) -> serde_json::Value,
}

impl RecordType {
    pub fn of<T: 'static>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            name: short_type_name::<T>(),
            untype: |_| None,
            to_json: |_| serde_json::Value::Null,
        }
    }

    pub fn serializable<T: Serialize + 'static>() -> Self {
        let untype = |payload: &Payload| match payload.get::<Row>() {
            Some(row) => Some(Ok(Untyped::Row(row.clone()))),
            None => Some(serde_json::to_value(payload.get::<T>()?).map(Untyped::Fields).map_err(Into::into)),
        };
        let to_json = |record: &dyn Any| match record.downcast_ref::<Row>() {
            Some(row) => row.to_json(),
            None => serde_json::to_value(record.downcast_ref::<T>())
                .unwrap_or_else(|error| format!("it has no form in JSON: {error}").into()),
        };
        Self { untype, to_json, ..Self::of::<T>() }
    }

    pub(crate) fn change<K: KeyType>() -> Self {
        let untype = |payload: &Payload| {
            let change = payload.get::<StateChange<K>>()?;
            Some(
                change
                    .key
                    .clone()
                    .into_key()
                    .map(|key| Untyped::Change(key, change.row.clone()))
                    .map_err(Into::into),
            )
        };
        Self { untype, ..Self::of::<StateChange<K>>() }
    }

    pub fn untype(&self, payload: &Payload) -> Fallible<Untyped> {
        (self.untype)(payload)
            .unwrap_or_else(|| Err(format!("`{}` has no untyped form", payload.type_name()).into()))
    }
}

type Convert<I> = Arc<dyn Fn(Payload) -> Result<I, Payload> + Send + Sync>;
type Read<I> = Arc<dyn Fn(&Row) -> Fallible<I> + Send + Sync>;

/// How the records of one named stream become a computation's input.
#[derive(Clone)]
pub struct DynamicInput<I> {
    pub name: String,
    pub record: RecordType,
    convert: Convert<I>,
    read: Read<I>,
}

impl<I> DynamicInput<I> {
    pub fn new<T: Data>(name: &str, wrap: impl Fn(T) -> I + Send + Sync + 'static) -> Self {
        let wrap = Arc::new(wrap);
        let wrap_row = wrap.clone();
        let read = move |row: &Row| match (row as &dyn Any).downcast_ref::<T>() {
            Some(untyped) => Ok(wrap_row(untyped.clone())),
            None => Ok(wrap_row(row.read_as()?)),
        };
        let convert = move |payload: Payload| payload.take::<T>().map(&*wrap);
        Self {
            name: name.to_owned(),
            record: RecordType::serializable::<T>(),
            convert: Arc::new(convert),
            read: Arc::new(read),
        }
    }

    /// Takes the stream's own type, or a row with its fields. Gives back a payload of any other type.
    pub fn convert(&self, payload: Payload) -> Result<Fallible<I>, Payload> {
        (self.convert)(payload).map(Ok).or_else(|other| other.take::<Row>().map(|row| self.read(&row)))
    }

    pub fn read(&self, row: &Row) -> Fallible<I> {
        (self.read)(row)
    }
}
