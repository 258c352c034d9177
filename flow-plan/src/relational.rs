//! The stateful nodes of SQL.
//!
//! A changelog's rows have their kind of change in a last column, which stateless nodes pass on like any other. Rows that are only
//! ever added have no such column.

use flow_core::{Column, Row, Schema, Span, TimeDomain, Type, Value};
use flow_expr::engine::{Aggregator, Formula, Retraction};
use flow_format::engine::CHANGE_COLUMN;
use flow_operators::JoinKind;
use flow_relational::{Change, ChangeKind, Frame, Input, OnConflict};
use smallvec::SmallVec;

/// A row's values without its schema, which state and shuffles would otherwise carry with each.
pub(crate) type Tuple = SmallVec<[Value; 4]>;

pub fn change_column() -> Column {
    Column::new(CHANGE_COLUMN, Type::String)
}

#[inline]
pub fn is_changelog(schema: Schema) -> bool {
    schema.columns().last().is_some_and(|last| last.name() == CHANGE_COLUMN)
}

/// A row's other values, with its kind of change. One that has none is an insert.
#[inline]
pub fn split_change(row: Row) -> Change<SmallVec<[Value; 4]>> {
    let Change { kind, record: len } = change_of(&row).map(<[Value]>::len);
    let mut record = row.into_tuple();
    record.truncate(len);
    Change { kind, record }
}

#[inline]
pub(crate) fn change_of(row: &Row) -> Change<&[Value]> {
    match row.values() {
        [record @ .., last] if is_changelog(row.schema()) => {
            let kind = if let Value::String(symbol) = last { ChangeKind::of_symbol(symbol) } else { None };
            Change { kind: kind.unwrap_or(ChangeKind::Insert), record }
        }
        all => Change::insert(all),
    }
}

#[inline]
pub(crate) fn with_change(mut row: Row, kind: ChangeKind) -> Row {
    if is_changelog(row.schema())
        && let Some(last) = row.values_mut().last_mut()
    {
        *last = kind.symbol().into();
    }
    row
}

pub struct Relational {
    /// For each input, the columns of its key.
    pub keys: Vec<Vec<usize>>,
    /// What the meaning of its state depends on.
    pub settings: Vec<(&'static str, String)>,
    pub ttl: Option<Span>,
    pub kind: RelationalKind,
}

/// Unless it says otherwise, each gives the columns of its input, and then those that it adds.
#[derive(Clone)]
pub enum RelationalKind {
    /// It gives the key, and then the aggregators.
    Aggregate(Vec<(Aggregator, Formula)>),
    Join(JoinPlan),
    Top(TopPlan),
    KeepFirst(TimeDomain),
    Over {
        aggregators: Vec<(Aggregator, Formula)>,
        frame: Frame,
        domain: TimeDomain,
    },
    /// Takes each row that is added for the only one of its key.
    Normalize,
    Settle(OnConflict),
}

impl RelationalKind {
    /// Whether its result depends only on the table that its input leaves, and not on the changes that led there.
    pub(crate) fn goes_by_the_table_alone(&self) -> bool {
        match self {
            Self::Aggregate(aggregators) => aggregators.iter().all(|(one, _)| {
                matches!(one.retraction(), Retraction::Inverse | Retraction::Least | Retraction::Greatest)
            }),
            Self::Join(join) => matches!(join.timing, JoinTiming::Regular { .. }),
            Self::Top(top) => !top.order.is_empty(),
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct JoinPlan {
    pub kind: JoinKind,
    pub timing: JoinTiming,
    /// The parts of the key in which a null equals nothing.
    pub strict: Vec<usize>,
    pub conditions: Vec<Formula>,
    /// For each column of the result, which side it comes from, and which column of that.
    pub select: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub enum JoinTiming {
    Regular {
        inputs: [Input; 2],
        ttl: [Option<Span>; 2],
    },
    Between(Span, Span),
    /// The right input is upserts and deletes.
    AsOf,
    /// The same, and each left row meets the right row that is there when it comes.
    Current,
}

#[derive(Clone, Copy)]
pub struct SortColumn {
    pub column: usize,
    pub is_descending: bool,
    pub nulls_first: bool,
}

/// It adds the rank if `is_numbered`.
#[derive(Clone)]
pub struct TopPlan {
    pub order: Vec<SortColumn>,
    pub count: u64,
    pub skipped: u64,
    pub is_numbered: bool,
    pub latest_first: bool,
    /// Whether the rows are the results of windows, and the key includes their bounds.
    pub is_by_window: bool,
}
