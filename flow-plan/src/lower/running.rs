//! SQL's aggregates, kept so that rows can be taken back and so that distinct values need not fit in memory.

use std::borrow::Cow;
use std::ops::{Bound, ControlFlow};

use flow_core::{Computation, Fallible, Key, KeyContext, MapState, Setup, Type, Value, ValueState};
use flow_expr::engine::{Aggregator, Cell, EvalError, Formula, Retraction};
use flow_relational::RunningAggregate;

use crate::relational::Tuple;

/// A value, and what it is ordered by.
type Argument = (Value, Value);

pub(super) struct Running {
    parts: Vec<Part>,
    /// For each part: its cell, if it uses one, and how many values are in that.
    cells: ValueState<Vec<(Cell, u64)>>,
    /// The places of the parts that have no state of their own, for which one look-up of the cells serves, and of the others.
    plain: Vec<usize>,
    others: Vec<usize>,
    takes_back: bool,
}

struct Part {
    aggregator: Aggregator,
    formula: Formula,
    /// How often each value has come, if the aggregator is to see it once.
    distinct: Option<MapState<Value, u64>>,
    keeps: Keeps,
}

enum Keeps {
    Cell,
    /// How often each value has come, for the least or the greatest.
    Counts(MapState<Value, u64>),
    /// All arguments, in the order of their coming.
    Log(MapState<u64, Argument>),
}

impl Running {
    pub(super) fn new<C: Computation>(
        setup: &mut Setup<C>,
        aggregators: &[(Aggregator, Formula)],
        takes_back: bool,
    ) -> Fallible<Self> {
        let part = |(number, (whole, formula)): (usize, &(Aggregator, Formula))| {
            let once = whole.after_distinct();
            let distinct = once.is_some().then(|| setup.map(&*format!("distinct {number}"))).transpose()?;
            let keeps = match whole.retraction() {
                _ if !takes_back => Keeps::Cell,
                Retraction::Inverse => Keeps::Cell,
                Retraction::Least | Retraction::Greatest => {
                    Keeps::Counts(setup.map(&*format!("values {number}"))?)
                }
                _ => Keeps::Log(setup.map(&*format!("log {number}"))?),
            };
            Ok(Part {
                aggregator: once.unwrap_or_else(|| whole.clone()),
                formula: formula.clone(),
                distinct,
                keeps,
            })
        };
        let parts: Vec<_> = aggregators.iter().enumerate().map(part).collect::<Fallible<_>>()?;
        let is_plain = |part: &Part| part.distinct.is_none() && matches!(part.keeps, Keeps::Cell);
        let (plain, others) = (0..parts.len()).partition(|&index| is_plain(&parts[index]));
        Ok(Self { parts, cells: setup.value("cells")?, plain, others, takes_back })
    }
}

/// A large map keeps the first key of each page in memory, so a long value goes by a hash of 128 bits. That is stored.
fn shortened(value: &Value) -> Cow<'_, Value> {
    let is_long = match value {
        Value::String(text) => text.len() > 24,
        other => matches!(
            other,
            Value::Bytes(_) | Value::Json(_) | Value::List(_) | Value::Map(_) | Value::Struct(_)
        ),
    };
    if !is_long {
        return Cow::Borrowed(value);
    }
    let hash = xxhash_rust::xxh3::xxh3_128(Key::of_values([value].into_iter()).as_bytes());
    Cow::Owned(hash.to_le_bytes()[..].into())
}

/// Says whether the value has come for the first time, or gone for the last.
fn count(counts: &MapState<Value, u64>, value: &Value, adds: bool, ctx: &mut KeyContext) -> Fallible<bool> {
    match counts.get_mut(ctx, value)? {
        Some(count) if adds => *count += 1,
        Some(count @ 2..) => *count -= 1,
        Some(_) => return Ok(counts.remove(ctx, value)?.is_some()),
        None if adds => return Ok(counts.insert(ctx, value.clone(), 1)?.is_none()),
        None => {}
    }
    Ok(false)
}

/// The same where nothing is taken back. A repeat then changes nothing, so its page need not be stored again.
fn note(seen: &MapState<Value, u64>, value: &Value, ctx: &mut KeyContext) -> Fallible<bool> {
    Ok(seen.get(ctx, value)?.is_none() && seen.insert(ctx, value.clone(), 1)?.is_none())
}

fn log(log: &MapState<u64, Argument>, argument: Argument, adds: bool, ctx: &mut KeyContext) -> Fallible {
    if adds {
        let next = log.last(ctx)?.map_or(0, |(last, _)| last + 1);
        log.insert(ctx, next, argument)?;
        return Ok(());
    }
    let mut found = None;
    log.visit_from(ctx, Bound::Unbounded, |number, logged| {
        found = (*logged == argument).then_some(*number);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    found.map(|number| log.remove(ctx, &number)).transpose()?;
    Ok(())
}

impl Part {
    #[inline]
    fn apply_to_cell(&self, kept: &mut (Cell, u64), row: &[Value], adds: bool) -> Result<(), EvalError> {
        if !self.aggregator.takes(row)? {
            return Ok(());
        }
        if adds && self.aggregator.add_in_place(&mut kept.0, row) {
            kept.1 += 1;
            return Ok(());
        }
        self.aggregator.argument(row)?.map_or(Ok(()), |argument| self.merge(kept, argument, adds))
    }
    fn merge(
        &self,
        (cell, values): &mut (Cell, u64),
        argument: Argument,
        adds: bool,
    ) -> Result<(), EvalError> {
        let own = self.aggregator.of_argument(argument)?;
        *values = values.saturating_add_signed(if adds { 1 } else { -1 });
        if *values == 0 {
            *cell = Cell::EMPTY;
            return Ok(());
        }
        self.aggregator.merge(cell, &if adds { own } else { Aggregator::inverse(own) })
    }

    #[inline]
    fn finish(&self, cell: Cell, ctx: &KeyContext) -> Fallible<Value> {
        self.aggregator.finish(cell).map_err(|error| self.formula.failure(&error, ctx.raw_key()))
    }

    /// The arguments that decide its result, unless it keeps a cell.
    fn deciding(&self, ctx: &mut KeyContext) -> Fallible<Vec<Argument>> {
        let alone = |entry: Option<(&Value, &u64)>| {
            Vec::from_iter(entry.map(|(value, _)| (value.clone(), Value::Null)))
        };
        let logged =
            |entry: Option<(&u64, &Argument)>| Vec::from_iter(entry.map(|(_, argument)| argument.clone()));
        Ok(match (&self.keeps, self.aggregator.retraction()) {
            (Keeps::Cell, _) => Vec::new(),
            (Keeps::Counts(counts), Retraction::Least) => alone(counts.first(ctx)?),
            (Keeps::Counts(counts), _) => alone(counts.last(ctx)?),
            (Keeps::Log(log), Retraction::First) => logged(log.first(ctx)?),
            (Keeps::Log(log), Retraction::Last) => logged(log.last(ctx)?),
            (Keeps::Log(log), _) => log.to_vec(ctx)?.into_iter().map(|(_, argument)| argument).collect(),
        })
    }
}

impl RunningAggregate<Tuple> for Running {
    type Output = Tuple;

    fn apply(&self, row: &Tuple, adds: bool, ctx: &mut KeyContext) -> Fallible {
        // Earlier parts have taken the row by now, so it cannot be set aside as a bad one.
        let failure = |part: &Part, error| {
            flow_core::Error::from(part.formula.failure(&error, super::relational::raw(row)))
        };
        if !self.plain.is_empty() {
            let cells = self.cells.or_insert_with(ctx, || vec![(Cell::EMPTY, 0); self.parts.len()]);
            for &index in &self.plain {
                let part = &self.parts[index];
                part.apply_to_cell(&mut cells[index], row, adds).map_err(|error| failure(part, error))?;
            }
        }
        for &index in &self.others {
            let part = &self.parts[index];
            let failed = |error| failure(part, error);
            if !part.aggregator.takes(row).map_err(failed)? {
                continue;
            }
            let Some(argument) = part.aggregator.argument(row).map_err(failed)? else { continue };
            let counts = match &part.distinct {
                Some(distinct) if self.takes_back => count(distinct, &shortened(&argument.0), adds, ctx)?,
                Some(distinct) => note(distinct, &shortened(&argument.0), ctx)?,
                None => true,
            };
            match &part.keeps {
                _ if !counts => {}
                Keeps::Cell => {
                    let cells = self.cells.or_insert_with(ctx, || vec![(Cell::EMPTY, 0); self.parts.len()]);
                    part.merge(&mut cells[index], argument, adds).map_err(failed)?;
                }
                Keeps::Counts(counts) => drop(count(counts, &argument.0, adds, ctx)?),
                Keeps::Log(entries) => log(entries, argument, adds, ctx)?,
            }
        }
        Ok(())
    }

    fn result(&self, ctx: &mut KeyContext) -> Fallible<Tuple> {
        let (cells, mut values) = (self.cells.get(ctx), Tuple::with_capacity(self.parts.len()));
        for (index, part) in self.parts.iter().enumerate() {
            values.push(match (&part.keeps, cells.map(|cells| &cells[index].0)) {
                (Keeps::Cell, Some(&Cell::Count(count))) if part.aggregator.result == Type::Int64 => {
                    Value::Int64(count)
                }
                (Keeps::Cell, cell) => part.finish(cell.cloned().unwrap_or(Cell::EMPTY), ctx)?,
                _ => Value::Null,
            });
        }
        for (part, value) in
            self.parts.iter().zip(&mut values).filter(|(part, _)| !matches!(part.keeps, Keeps::Cell))
        {
            let mut kept = (Cell::EMPTY, 0);
            for argument in part.deciding(ctx)? {
                part.merge(&mut kept, argument, true)
                    .map_err(|error| part.formula.failure(&error, ctx.raw_key()))?;
            }
            *value = part.finish(kept.0, ctx)?;
        }
        Ok(values)
    }

    fn clear(&self, ctx: &mut KeyContext) {
        self.cells.clear(ctx);
        for part in &self.parts {
            part.distinct.iter().for_each(|distinct| distinct.clear(ctx));
            match &part.keeps {
                Keeps::Cell => {}
                Keeps::Counts(counts) => counts.clear(ctx),
                Keeps::Log(log) => log.clear(ctx),
            }
        }
    }
}
