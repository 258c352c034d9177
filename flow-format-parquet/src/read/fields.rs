//! A file's schema as a tree of lists, maps, structs and leaves, however its writer has spelled those.

use flow_core::{Column, Fallible, Schema, Type};
use flow_format::engine::Logical;
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::Type as Stored;

use crate::error::ParquetError;

const DEEPEST: usize = 30;

pub(super) struct Field {
    pub(super) name: String,
    /// The definition level from which on it is not null.
    pub(super) defined_at: i16,
    pub(super) form: Form,
}

pub(super) enum Form {
    Leaf(Leaf),
    Struct(Vec<Field>),
    /// A list has one part in each item, and a map two. It has an item from the next definition level on.
    Repeated {
        level: i16,
        parts: Vec<Field>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    /// Its place among the file's columns.
    pub(super) column: usize,
    pub(super) physical: Physical,
    pub(super) logical: Logical,
    pub(super) is_text: bool,
    pub(super) is_unsigned: bool,
    pub(super) unsupported: Option<&'static str>,
}

/// The levels of what a field is inside of.
#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

pub(super) fn of_root(root: &Stored) -> Fallible<Vec<Field>> {
    children(root, Levels::default(), &mut 0)
}

fn children(group: &Stored, levels: Levels, columns: &mut usize) -> Fallible<Vec<Field>> {
    let levels = Levels { depth: levels.depth + 1, ..levels };
    if levels.depth > DEEPEST || group.get_fields().is_empty() {
        return Err(ParquetError::Unsupported {
            field: group.name().to_owned(),
            what: "empty, or nested too deeply",
        }
        .fatal());
    }
    group.get_fields().iter().map(|stored| field(stored, levels, columns)).collect()
}

fn repetition(stored: &Stored) -> Repetition {
    let info = stored.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl Levels {
    fn repeated(self) -> Self {
        Self { definition: self.definition + 1, repetition: self.repetition + 1, depth: self.depth + 1 }
    }
}

fn field(stored: &Stored, outer: Levels, columns: &mut usize) -> Fallible<Field> {
    match repetition(stored) {
        Repetition::REQUIRED => present(stored, outer, columns),
        Repetition::OPTIONAL => {
            present(stored, Levels { definition: outer.definition + 1, ..outer }, columns)
        }
        // Old writers spell a list as a repeated field with nothing around it.
        Repetition::REPEATED => {
            let form = Form::Repeated {
                level: outer.repetition + 1,
                parts: vec![present(stored, outer.repeated(), columns)?],
            };
            Ok(Field { name: stored.name().to_owned(), defined_at: outer.definition, form })
        }
    }
}

/// A field whose own repetition has been counted in `levels`.
fn present(stored: &Stored, levels: Levels, columns: &mut usize) -> Fallible<Field> {
    let annotation = stored.get_basic_info().converted_type();
    let is_collection =
        matches!(annotation, ConvertedType::LIST | ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
    let form = match stored.is_group().then(|| stored.get_fields()) {
        None => {
            *columns += 1;
            Form::Leaf(leaf(stored, *columns - 1))
        }
        Some([items])
            if is_collection && repetition(items) == Repetition::REPEATED && levels.depth < DEEPEST =>
        {
            let wraps_parts = items.is_group()
                && match items.get_fields() {
                    [only] => {
                        items.name() != "array"
                            && !items.name().ends_with("_tuple")
                            && repetition(only) != Repetition::REPEATED
                    }
                    [_, _] => annotation != ConvertedType::LIST,
                    _ => false,
                };
            let parts = match wraps_parts {
                true => children(items, Levels { depth: levels.depth, ..levels.repeated() }, columns)?,
                false => vec![present(items, levels.repeated(), columns)?],
            };
            Form::Repeated { level: levels.repetition + 1, parts }
        }
        Some(_) => Form::Struct(children(stored, levels, columns)?),
    };
    Ok(Field { name: stored.name().to_owned(), defined_at: levels.definition, form })
}

fn leaf(stored: &Stored, column: usize) -> Leaf {
    use ConvertedType as Old;
    let digits = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 3,
        TimeUnit::MICROS => 6,
        TimeUnit::NANOS => 9,
    };
    let info = stored.get_basic_info();
    let old = info.converted_type();
    let logical = match (info.logical_type_ref(), old) {
        (Some(LogicalType::Timestamp(time)), _) if time.is_adjusted_to_u_t_c => {
            Logical::Instant(digits(&time.unit))
        }
        (Some(LogicalType::Timestamp(time)), _) => Logical::Local(digits(&time.unit)),
        (Some(LogicalType::Time(time)), _) => Logical::Time(digits(&time.unit)),
        (Some(LogicalType::Uuid), _) => Logical::Uuid,
        (_, Old::DECIMAL) => {
            Logical::Decimal { precision: stored.get_precision().unsigned_abs(), scale: stored.get_scale() }
        }
        (_, Old::DATE) => Logical::Date,
        (_, Old::TIME_MILLIS) => Logical::Time(3),
        (_, Old::TIME_MICROS) => Logical::Time(6),
        (_, Old::TIMESTAMP_MILLIS) => Logical::Instant(3),
        (_, Old::TIMESTAMP_MICROS) => Logical::Instant(6),
        (_, Old::JSON) => Logical::Json,
        _ if stored.get_physical_type() == Physical::INT96 => Logical::Local(9),
        _ => Logical::Plain,
    };
    Leaf {
        column,
        physical: stored.get_physical_type(),
        logical,
        is_text: matches!(old, Old::UTF8 | Old::ENUM | Old::JSON),
        is_unsigned: matches!(old, Old::UINT_8 | Old::UINT_16 | Old::UINT_32 | Old::UINT_64),
        unsupported: match (info.logical_type_ref(), old) {
            (Some(LogicalType::Float16), _) => Some("a float of 16 bits"),
            (_, Old::INTERVAL) => Some("an interval of months and days"),
            _ => None,
        },
    }
}

/// The columns that hold `fields` as they are.
pub(super) fn columns_of(fields: &[Field]) -> Fallible<Schema> {
    let column = |field: &Field| Ok(Column::new(&field.name, field.kind()?));
    Ok(Schema::new(fields.iter().map(column).collect::<Fallible<Vec<_>>>()?)?)
}

impl Field {
    pub(super) fn kind(&self) -> Fallible<Type> {
        Ok(match &self.form {
            Form::Struct(fields) => Type::Struct(columns_of(fields)?),
            Form::Repeated { parts, .. } => match &parts[..] {
                [key, value] => Type::Map(Box::new(key.kind()?), Box::new(value.kind()?)),
                _ => Type::List(Box::new(parts[0].kind()?)),
            },
            Form::Leaf(leaf) => leaf.logical.kind().unwrap_or(match leaf.physical {
                Physical::BOOLEAN => Type::Boolean,
                Physical::INT32 if !leaf.is_unsigned => Type::Int32,
                Physical::INT64 if leaf.is_unsigned => Type::UInt64,
                Physical::INT32 | Physical::INT64 => Type::Int64,
                Physical::FLOAT => Type::Float,
                Physical::DOUBLE => Type::Double,
                _ if leaf.is_text => Type::String,
                _ => Type::Bytes,
            }),
        })
    }
}
