//! A window, with its aggregates, `having` and `select`.

use std::sync::Arc;

use flow_core::{Fallible, Key, Row, Schema, Type, Value};
use flow_expr::engine::{Cell, Formula, Projection};
use flow_operators::WindowOperator;
use flow_relational::{ClockWindowOperator, CumulateOperator};
use flow_runtime::{KeyedStream, StepStream, Stream};
use smallvec::SmallVec;

use super::accumulators::{Accumulating, Aggregators, Cells, Layout, Tallies};
use super::keys::KeyMaker;
use super::{Lowered, upgrades};
use crate::keying::Setting;
use crate::operator::{Window, WindowKind};
use crate::plan::Node;

const BOUNDS: usize = Window::BOUNDS.len();
const AGGREGATES: &str = "aggregates";

type Results = SmallVec<[Value; 7]>;

pub(super) fn window(node: &Node, inputs: &[Stream<Row>], window: &Window) -> Lowered {
    // They are stored in the order of their text, so that rearranging `select` keeps the state.
    let mut places: Vec<usize> = (0..window.aggregators.len()).collect();
    places.sort_by_key(|&place| &window.aggregators[place].0.sql);
    let stored = places.iter().map(|&place| &window.aggregators[place]);
    let aggregators: Aggregators =
        stored.clone().map(|(one, formula, _)| (one.clone(), formula.clone())).collect();
    let describe = |(one, _, shown): &(flow_expr::engine::Aggregator, _, String)| {
        let types = format!("of {} as {}", one.input, one.result);
        (format!("{} {types}", one.sql), format!("{shown} {types}"))
    };
    let (described, shown): (Vec<_>, Vec<_>) = stored.map(describe).unzip();

    let key_maker = KeyMaker::of(&window.key);
    let (rows, errors) = key_maker.all_keyed(node, inputs);
    let finish = Finish {
        aggregators: aggregators.clone(),
        setting: Setting { value: described.join(", "), shown: shown.join(", ") },
        described,
        places,
        key: window.key.schema,
        key_types: window.key.types(),
        key_maker,
        having: window.having.clone(),
        having_reads_key: window.having.as_ref().is_some_and(|having| having.expr.reads()[Window::KEY]),
        select: window.select.clone(),
    };
    let (windows, step) = (window.windows.clone(), &node.site.step);
    let results = match Layout::of(aggregators.iter().map(|(one, _)| one)) {
        Layout::Tallies(Layout::FEW) => {
            finish.after(Tallies::<{ Layout::FEW }>(aggregators), windows, &rows, step)
        }
        Layout::Tallies(_) => finish.after(Tallies::<{ Layout::MORE }>(aggregators), windows, &rows, step),
        Layout::Cells => finish.after(Cells(aggregators), windows, &rows, step),
    };
    Lowered::of_step(results, errors)
}

struct Finish {
    aggregators: Aggregators,
    /// Each aggregator's part of `setting`.
    described: Vec<String>,
    setting: Setting,
    /// Where expressions look for each aggregate.
    places: Vec<usize>,
    key: Schema,
    key_types: Vec<Type>,
    key_maker: KeyMaker,
    having: Option<Formula>,
    /// If not, the keys of results that it drops are never decoded.
    having_reads_key: bool,
    select: Projection,
}

impl Finish {
    /// The step that keeps `aggregate` for `windows`, and ends in this.
    fn after<A: Accumulating>(
        self,
        aggregate: A,
        windows: WindowKind,
        rows: &KeyedStream<Key, Row>,
        name: &str,
    ) -> StepStream<Row> {
        let finish = Arc::new(self);
        let result = {
            let (finish, own) = (finish.clone(), aggregate.clone());
            move |key: Key, window, value| finish.row(&key, window, own.cells(value))
        };
        let windows = match windows {
            WindowKind::ByEventTime(windows) => windows,
            WindowKind::Cumulating(windows) => {
                return rows.process(name, move |setup| {
                    finish.declare(setup);
                    CumulateOperator::new(setup, windows, aggregate.clone(), result.clone())
                });
            }
            WindowKind::ByWallClock(windows) => {
                return rows.process(name, move |setup| {
                    finish.declare(setup);
                    let result = result.clone();
                    ClockWindowOperator::new(
                        setup,
                        windows.clone(),
                        aggregate.clone(),
                        move |key, window, value| result(key, window, value).map(Vec::from_iter),
                    )
                });
            }
        };
        rows.process(name, move |setup| {
            finish.declare(setup);
            let now = finish.clone();
            setup.upgrade(AGGREGATES, move |stored| {
                upgrades::more_aggregates(stored, &now.described, &now.aggregators)
            });
            let (finish, own) = (finish.clone(), aggregate.clone());
            let operator = WindowOperator::new(setup, windows.clone(), aggregate.clone(), move |result| {
                finish.row(&result.key, result.window, own.cells(result.value))
            })?;
            Ok(operator.overflowing(aggregate.overflow(setup)?))
        })
    }

    fn declare<C: flow_core::Computation>(&self, setup: &mut flow_core::Setup<C>) {
        setup.setting("key", self.key);
        self.key_maker.declare(setup);
        self.setting.declare(AGGREGATES, setup);
    }

    #[inline]
    fn row(
        &self,
        key: &Key,
        window: flow_operators::Window,
        cells: impl Iterator<Item = Cell>,
    ) -> Fallible<Option<Row>> {
        let raw = || {
            format!(r#"{{"key":{key},"window_start":"{}","window_end":"{}"}}"#, window.start(), window.end())
        };
        let mut results =
            Results::from_buf_and_len([const { Value::Null }; 7], 7.min(BOUNDS + self.places.len()));
        (results.len()..BOUNDS + self.places.len()).for_each(|_| results.push(Value::Null));
        (results[0], results[1]) = (window.start().into(), window.end().into());
        for (((aggregator, formula), cell), place) in self.aggregators.iter().zip(cells).zip(&self.places) {
            results[BOUNDS + place] =
                aggregator.finish(cell).map_err(|error| formula.failure(&error, raw()))?;
        }
        if let Some(having) = &self.having {
            let key = if self.having_reads_key { key.to_values(&self.key_types)? } else { SmallVec::new() };
            if !having.holds(&[&results, &key], raw)? {
                return Ok(None);
            }
        }
        self.select.row(&[&results, &key.to_values(&self.key_types)?], raw).map(Some)
    }
}
