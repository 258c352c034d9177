//! A registered Rust computation.

use std::rc::Rc;

use flow_core::engine::Payload;
use flow_core::{Fallible, Row};
use flow_runtime::Stream;

use super::Lowered;
use super::keys::KeyMaker;
use crate::Registry;
use crate::function::{Input, RowMaker};
use crate::operator::FunctionCall;
use crate::plan::Node;

pub(super) fn function(
    node: &Node,
    streams: Vec<Stream<Row>>,
    call: &FunctionCall,
    registry: &Registry,
) -> Fallible<Lowered> {
    let step = node.site.step.clone();
    let first = &call.inputs[0].1;
    let (first_maker, key_types) = (KeyMaker::of(first), first.types());
    let input = |((name, key), rows): (&(String, _), _)| {
        let maker = KeyMaker::of(key).beside(&first_maker);
        Input { name: name.clone(), rows, key: Box::new(move |row| maker.key(row)) }
    };
    let inputs = call.inputs.iter().zip(streams).map(input).collect();
    let key = (first.schema, first_maker.settings());
    let connected = registry.find_function(&call.function)?.connect(&step, call.config.clone(), key, inputs);
    let connected = connected.map_err(flow_core::Error::into_cause)?;

    let rows =
        as_rows(&step, &(connected.main)(), RowMaker::new(&call.main, connected.main_type, node.schema));
    let sides = move |output: &str, schema| {
        let (payloads, record) =
            (connected.side)(output).unwrap_or_else(|| unreachable!("the function has declared this output"));
        as_rows(&step, &payloads, RowMaker::new(output, record, schema).with_key(key_types.clone()))
    };
    Ok(Lowered { rows, errors: connected.errors, sides: Some(Rc::new(sides)) })
}

fn as_rows(step: &str, payloads: &Stream<Payload>, maker: RowMaker) -> Stream<Row> {
    payloads.try_filter_map(step, move |payload, _| maker.row(&payload).map(Some)).into()
}
