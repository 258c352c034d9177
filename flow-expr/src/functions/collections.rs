//! Lists and maps.

use std::collections::BTreeSet;

use flow_core::{Column, Fallible, Row, Schema, Type, Value};

use super::Body::*;
use super::text::count;
use crate::call::{Arguments, text};
use crate::error::{Outcome, SqlError, bad_argument};
use crate::typed::{Typed, Typing};

functions! {
    "array(items... T) -> list<T>": "Also `ARRAY[1, 2]`", "ARRAY[1, 2.5]" => "[1.0,2.5]", WithNulls(|of| of.collect(of.all().cloned()));
    "map(key any, value any, others... any) -> map": "Also `MAP['a', 1]`. Of equal keys, the last counts", "MAP['b', 2, 'a', 1]" => r#"{"a":1,"b":2}"#, Bound(map);
    "cardinality|length(items list) -> int": "", "cardinality(ARRAY[1, NULL])" => "2", Strict(|of| Ok(count(of.list(0).len())));
    "cardinality|length(entries map) -> int": "", "cardinality(MAP['a', 1])" => "1", Strict(|of| Ok(count(of.map(0).len())));
    "element(items list<T>) -> T": "Its only item. Null if it has none, and a bad row if it has more", "element(ARRAY[7])" => "7", Strict(element);
    "array_contains(items list<T>, item T) -> boolean": "It finds a null too", "array_contains(ARRAY[1, 2], 2)" => "true",
        WithNulls(|of| Ok(of.has(0).then(|| of.list(0).contains(of.value(1))).into()));
    "array_position(items list<T>, item T) -> int": "Where it first is, or 0", "array_position(ARRAY[5, 7], 7)" => "2",
        Strict(|of| Ok(count(of.list(0).iter().position(|item| item == of.value(1)).map_or(0, |place| place + 1))));
    "array_min(items list<T>) -> T": "It skips nulls", "array_min(ARRAY[2, NULL, 1])" => "1",
        Strict(|of| Ok(of.list(0).iter().filter(|item| !item.is_null()).min().cloned().unwrap_or_default()));
    "array_max(items list<T>) -> T": "It skips nulls", "array_max(ARRAY[2, NULL, 1])" => "2",
        Strict(|of| Ok(of.list(0).iter().max().cloned().unwrap_or_default()));
    "array_join(items list<string>, separator string, for_null? string) -> string": "It skips nulls, unless it has a text for them",
        "array_join(ARRAY['a', NULL, 'b'], '-')" => "a-b", Strict(join);
    "array_append(items list<T>, item T) -> list<T>": "", "array_append(ARRAY[1], NULL)" => "[1,null]",
        WithNulls(|of| unless_null(of, of.list(0).iter().chain([of.value(1)])));
    "array_prepend(items list<T>, item T) -> list<T>": "", "array_prepend(ARRAY[1], 0)" => "[0,1]",
        WithNulls(|of| unless_null(of, [of.value(1)].into_iter().chain(of.list(0))));
    "array_concat(first list<T>, others... list<T>) -> list<T>": "", "array_concat(ARRAY[1], ARRAY[2])" => "[1,2]",
        Strict(|of| of.collect((0..of.values.len()).flat_map(|place| of.list(place)).cloned()));
    "array_distinct(items list<T>) -> list<T>": "The first of each", "array_distinct(ARRAY[2, 1, 2])" => "[2,1]", Strict(|of| distinct(of, of.list(0).iter()));
    "array_remove(items list<T>, item T) -> list<T>": "", "array_remove(ARRAY[2, 1, 2], 2)" => "[1]",
        WithNulls(|of| unless_null(of, of.list(0).iter().filter(|item| *item != of.value(1))));
    "array_reverse(items list<T>) -> list<T>": "", "array_reverse(ARRAY[1, 2])" => "[2,1]", Strict(|of| of.collect(of.list(0).iter().rev().cloned()));
    "array_slice(items list<T>, first integer, last? integer) -> list<T>": "Both included. A negative place counts from the end",
        "array_slice(ARRAY[1, 2, 3], -2)" => "[2,3]", Strict(slice);
    "array_sort(items list<T>, ascending? boolean, nulls_first? boolean) -> list<T>": "Null is the least, unless that is given",
        "array_sort(ARRAY[1, NULL, 2], false)" => "[2,1,null]", Strict(sort);
    "array_union(first list<T>, second list<T>) -> list<T>": "With no repeats, as are the next two", "array_union(ARRAY[1, 1], ARRAY[2])" => "[1,2]",
        Strict(|of| distinct(of, of.list(0).iter().chain(of.list(1))));
    "array_intersect(first list<T>, second list<T>) -> list<T>": "", "array_intersect(ARRAY[1, 2], ARRAY[2, 3])" => "[2]", Strict(|of| among(of, true));
    "array_except(first list<T>, second list<T>) -> list<T>": "", "array_except(ARRAY[1, 2], ARRAY[2, 3])" => "[1]", Strict(|of| among(of, false));
    "map_keys(entries map<K,V>) -> list<K>": "In their order", "map_keys(MAP['b', 2, 'a', 1])" => r#"["a","b"]"#,
        Strict(|of| of.collect(of.map(0).iter().map(|(key, _)| key.clone())));
    "map_values(entries map<K,V>) -> list<V>": "In the order of their keys", "map_values(MAP['b', 2, 'a', 1])" => "[1,2]",
        Strict(|of| of.collect(of.map(0).iter().map(|(_, value)| value.clone())));
    "map_entries(entries map) -> list": "A struct of `key` and `value` for each", "map_entries(MAP['a', 1])" => r#"[{"key":"a","value":1}]"#, Bound(entries);
    "map_union(first map<K,V>, others... map<K,V>) -> map<K,V>": "Of equal keys, the last counts", "map_union(MAP['a', 1], MAP['a', 2])" => r#"{"a":2}"#,
        Strict(|of| map_of(of, (0..of.values.len()).flat_map(|place| of.map(place)).map(|(key, value)| (key, value))));
    "map_from_arrays(keys list<K>, values list<V>) -> map<K,V>": "", "map_from_arrays(ARRAY['a'], ARRAY[1])" => r#"{"a":1}"#, Strict(from_lists);
}

fn unless_null<'a>(of: &Arguments<'_>, items: impl Iterator<Item = &'a Value>) -> Outcome {
    if of.has(0) { of.collect(items.cloned()) } else { Ok(Value::Null) }
}

fn element(of: &Arguments<'_>) -> Outcome {
    match of.list(0) {
        [_, _, ..] => Err(bad_argument("the list in `element` has more than one item")),
        items => Ok(items.first().cloned().unwrap_or_default()),
    }
}

fn join(of: &Arguments<'_>) -> Outcome {
    let texts = of
        .list(0)
        .iter()
        .map(|item| if item.is_null() { of.value(2) } else { item })
        .filter(|item| !item.is_null());
    of.concat(texts.flat_map(|item| [of.text(1), text(item)]).skip(1))
}

fn distinct<'a>(of: &Arguments<'_>, items: impl Iterator<Item = &'a Value>) -> Outcome {
    let mut seen = BTreeSet::new();
    of.collect(items.filter(|item| seen.insert(*item)).cloned())
}

fn among(of: &Arguments<'_>, wanted: bool) -> Outcome {
    let others: BTreeSet<_> = of.list(1).iter().collect();
    distinct(of, of.list(0).iter().filter(|item| others.contains(item) == wanted))
}

fn slice(of: &Arguments<'_>) -> Outcome {
    let items = of.list(0);
    let len = items.len() as i64;
    let [first, last] =
        [of.int(1), of.int_or(2, len)].map(|place| if place < 0 { place + len + 1 } else { place.max(1) });
    of.collect(
        items.get(first.max(1) as usize - 1..last.clamp(0, len) as usize).unwrap_or_default().iter().cloned(),
    )
}

fn sort(of: &Arguments<'_>) -> Outcome {
    let ascending = *of.value(1) != Value::Boolean(false);
    let nulls_first = if of.has(2) { *of.value(2) == Value::Boolean(true) } else { ascending };
    let mut items: Vec<&Value> = of.list(0).iter().collect();
    items.sort_by(|a, b| {
        (a.is_null() != nulls_first)
            .cmp(&(b.is_null() != nulls_first))
            .then_with(|| if ascending { a.cmp(b) } else { b.cmp(a) })
    });
    of.collect(items.into_iter().cloned())
}

fn map_of<'a>(of: &Arguments<'_>, entries: impl Iterator<Item = (&'a Value, &'a Value)> + Clone) -> Outcome {
    if entries.clone().any(|(key, _)| key.is_null()) {
        return Err(bad_argument("the key of a map is null"));
    }
    of.room_for(
        entries
            .clone()
            .map(|(key, value)| 2 * size_of::<Value>() + key.heap_size() + value.heap_size())
            .sum(),
    )?;
    Ok(Value::map(entries.map(|(key, value)| (key.clone(), value.clone()))))
}

fn from_lists(of: &Arguments<'_>) -> Outcome {
    if of.list(0).len() != of.list(1).len() {
        return Err(bad_argument("the two lists in `map_from_arrays` differ in length"));
    }
    map_of(of, of.list(0).iter().zip(of.list(1)))
}

fn map(typing: &Typing, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    if !of.len().is_multiple_of(2) {
        return Err(SqlError::Arguments {
            function: "map".to_owned(),
            wanted: "a value after each key".to_owned(),
        }
        .into());
    }
    let (keys, key_type) = typing.unified(of.iter().step_by(2).cloned().collect())?;
    let (values, value_type) = typing.unified(of.into_iter().skip(1).step_by(2).collect())?;
    let [key_type, value_type] = [key_type, value_type].map(|kind| Box::new(kind.unwrap_or(Type::String)));
    let pairs = keys.into_iter().zip(values).flat_map(|(key, value)| [key, value]);
    let run = |of: &Arguments<'_>| map_of(of, of.all().step_by(2).zip(of.all().skip(1).step_by(2)));
    Ok(typing.call_with_nulls("map", run, pairs, Type::Map(key_type, value_type)))
}

fn entries(typing: &Typing, of: Vec<Typed>, _: Type) -> Fallible<Typed> {
    let Some(Type::Map(key, value)) = of[0].kind.clone() else { return Ok(Typed::NULL) };
    let entry = Schema::new([Column::new("key", *key), Column::new("value", *value)])?;
    let run = |of: &Arguments<'_>| match &of.call.result {
        Type::List(item) if let Type::Struct(entry) = **item => of.collect(
            of.map(0).iter().map(|(key, value)| Row::of_values(entry, [key.clone(), value.clone()]).into()),
        ),
        _ => Ok(Value::Null),
    };
    Ok(typing.call("map_entries", run, of, Type::List(Box::new(Type::Struct(entry)))))
}
