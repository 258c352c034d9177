//! What a query computes, before it is decided how.
//!
//! Each column has a number that no other in the script has, and an expression's slots hold those numbers. So nothing is ever
//! renumbered: a condition can be moved as it is, and a column is dropped just by not being needed.

use std::collections::BTreeSet;
use std::sync::Arc;

use flow_cep::AfterMatch;
use flow_core::{Fallible, Span, Type, Value, Zone};
use flow_expr::engine::{Aggregator, Ast, Expr, Op, Typed};
use flow_operators::JoinKind;
use flow_options::engine::Place;
use flow_plan::engine::{Lookback, Relation, SortColumn};
use flow_relational::{Frame, OnConflict};

use crate::config::Config;
use crate::syntax::Variable;
use crate::table::Table;

pub(crate) type Id = usize;

/// The name and the type of each column. A bare `NULL` has no type.
#[derive(Default)]
pub(crate) struct Columns(Vec<(String, Option<Type>)>);

impl Columns {
    pub(crate) fn add(&mut self, name: &str, kind: Option<Type>) -> Id {
        self.0.push((name.to_owned(), kind));
        self.0.len() - 1
    }

    /// A new column with the name and the type of `id`.
    pub(crate) fn like(&mut self, id: Id) -> Id {
        self.0.push(self.0[id].clone());
        self.0.len() - 1
    }

    /// A new column for an expression whose type was not kept.
    pub(crate) fn for_expr(&mut self, expr: &Expr) -> Id {
        let name = format!("{:.40}", self.words(expr));
        self.add(&name, expr.kind(&|id| self.0[id].1.clone()))
    }

    /// The number of the next.
    pub(crate) fn next(&self) -> Id {
        self.0.len()
    }

    pub(crate) fn name(&self, id: Id) -> &str {
        &self.0[id].0
    }

    pub(crate) fn kind(&self, id: Id) -> Type {
        self.0[id].1.clone().unwrap_or(Type::String)
    }

    pub(crate) fn typed(&self, id: Id) -> Typed {
        self.0[id].1.clone().map_or(Typed::NULL, |kind| Typed::slot(0, id, kind))
    }

    pub(crate) fn words(&self, expr: &Expr) -> String {
        expr.describe(&|_, id| self.name(id).to_owned())
    }
}

/// An expression, and how messages quote it.
#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) expr: Expr,
    pub(crate) sql: Arc<str>,
}

impl Term {
    pub(crate) fn new(expr: Expr, tree: &Ast) -> Self {
        Self::at(expr, tree, tree.at)
    }

    pub(crate) fn at(expr: Expr, sql: impl ToString, at: Place) -> Self {
        Self { expr, sql: format!("{:.120} (line {})", sql.to_string(), at.line).into() }
    }

    pub(crate) fn with(&self, expr: Expr) -> Self {
        Self { expr, sql: self.sql.clone() }
    }

    pub(crate) fn conjuncts(self) -> Vec<Self> {
        match &self.expr {
            Expr::Apply(Op::And, parts) => {
                parts.iter().flat_map(|part| self.with(part.clone()).conjuncts()).collect()
            }
            Expr::Literal(Value::Boolean(true)) => Vec::new(),
            _ => vec![self],
        }
    }
}

/// The columns that `expr` reads.
pub(crate) fn reads(expr: &Expr) -> Vec<Id> {
    let mut ids = Vec::new();
    expr.for_each_slot(&mut |row, id| ids.extend((row == 0).then_some(id)));
    ids
}

/// If `expr` equates something of the columns that are `is_first` with something of the others: its operator, and the two in that order.
pub(crate) fn equated<'a>(expr: &'a Expr, is_first: &dyn Fn(Id) -> bool) -> Option<(&'a Op, [&'a Expr; 2])> {
    let side = |operand: &Expr| {
        reads(operand)
            .into_iter()
            .map(|id| Some(is_first(id)))
            .reduce(|one, other| one.filter(|_| one == other))?
    };
    match expr {
        Expr::Apply(op, of) if (*op == Op::EQUAL || *op == Op::Same) && !expr.is_volatile() => {
            match (side(&of[0])?, side(&of[1])?) {
                (true, false) => Some((op, [&of[0], &of[1]])),
                (false, true) => Some((op, [&of[1], &of[0]])),
                _ => None,
            }
        }
        _ => None,
    }
}

pub(crate) struct Rel {
    pub(crate) at: Place,
    pub(crate) operation: Operation,
    pub(crate) inputs: Vec<Self>,
    /// The columns that its reader needs. It is empty until the tree is pruned.
    pub(crate) needed: BTreeSet<Id>,
}

/// Those that say so have only their own columns. The others have those of their inputs too.
pub(crate) enum Operation {
    Scan(Box<Scan>),
    /// A stream of the job that the query is part of. `time` is its event time, as a column.
    Given {
        rows: Relation,
        name: String,
        columns: Vec<Id>,
        time: Id,
    },
    /// A table, a view or a `WITH` query: each column's number there, and here.
    Shared {
        index: usize,
        columns: Vec<(Id, Id)>,
        is_with: bool,
    },
    Values {
        columns: Vec<Id>,
        rows: Vec<Vec<Value>>,
    },
    Filter(Vec<Term>),
    Extend(Vec<(Id, Term)>),
    /// Only its own columns, each with its counterpart in every input.
    Union(Vec<(Id, Vec<Id>)>),
    /// `item` takes the place of `list`.
    Unnest {
        list: Id,
        item: Id,
    },
    Join(Join),
    Aggregate(Aggregate),
    Windows(Windowing),
    Rank(Rank),
    Over(Over),
    Pattern(Box<Pattern>),
}

pub(crate) struct Scan {
    pub(crate) table: Arc<Table>,
    pub(crate) config: Config,
    /// Those that are not computed, each with its place in the table.
    pub(crate) columns: Vec<(usize, Id)>,
    pub(crate) time: Option<EventTime>,
}

pub(crate) struct EventTime {
    pub(crate) column: Id,
    pub(crate) computed: Option<Term>,
    pub(crate) delay: Span,
}

pub(crate) struct Join {
    pub(crate) kind: JoinKind,
    /// They are taken out of the conditions once those have been moved.
    pub(crate) keys: Vec<JoinKey>,
    pub(crate) conditions: Vec<Term>,
    pub(crate) as_of: Option<AsOf>,
    pub(crate) ttl: [Option<Span>; 2],
}

#[derive(Clone)]
pub(crate) struct JoinKey {
    pub(crate) columns: [Id; 2],
    /// Whether a null equals nothing.
    pub(crate) is_strict: bool,
}

pub(crate) struct AsOf {
    pub(crate) time: Id,
    pub(crate) table: String,
    /// The right input's timestamps, of which one may be its event time.
    pub(crate) times: Vec<Id>,
}

#[derive(Clone)]
pub(crate) struct Measure {
    pub(crate) column: Id,
    pub(crate) aggregator: Aggregator,
    pub(crate) sql: Arc<str>,
}

impl Measure {
    pub(crate) fn reads(&self) -> Vec<Id> {
        let Aggregator { value, by, filter, .. } = &self.aggregator;
        [value].into_iter().chain(by).chain(filter).flat_map(reads).collect()
    }
}

/// It has only its keys, any window's bounds and its measures.
pub(crate) struct Aggregate {
    pub(crate) keys: Vec<Id>,
    pub(crate) windows: Option<Windowing>,
    pub(crate) measures: Vec<Measure>,
    pub(crate) ttl: Option<Span>,
}

#[derive(Clone)]
pub(crate) struct Windowing {
    pub(crate) at: Place,
    pub(crate) time: Id,
    pub(crate) shape: Shape,
    /// That of the session, or UTC for a time that has none.
    pub(crate) zone: Zone,
    /// `window_start`, `window_end` and `window_time`.
    pub(crate) bounds: [Id; 3],
}

#[derive(Clone)]
pub(crate) enum Shape {
    Grid { size: Span, step: Span, offset: Span, cumulates: bool },
    Session { gap: Span, partition: Vec<Id> },
}

/// `ROW_NUMBER()`, or a `LIMIT`.
pub(crate) struct Rank {
    pub(crate) partition: Vec<Id>,
    pub(crate) order: Vec<SortColumn>,
    pub(crate) column: Id,
    /// How many of the first rows are left out, and the last rank that is kept.
    pub(crate) skipped: u64,
    pub(crate) last: Option<u64>,
    pub(crate) is_limit: bool,
    pub(crate) ttl: Option<Span>,
}

pub(crate) struct Over {
    pub(crate) partition: Vec<Id>,
    pub(crate) time: Id,
    pub(crate) frame: Frame,
    pub(crate) measures: Vec<Measure>,
    pub(crate) ttl: Option<Span>,
}

/// A variable's condition, and what that looks back at.
pub(crate) type Definition = (Term, Vec<Lookback>);

/// It has only its partition and its measures. Its expressions find their lookbacks in row 1.
pub(crate) struct Pattern {
    pub(crate) partition: Vec<Id>,
    pub(crate) time: Id,
    pub(crate) steps: Vec<(Variable, Option<Definition>)>,
    pub(crate) within: Option<Span>,
    pub(crate) after_match: AfterMatch,
    pub(crate) most_partial_matches: usize,
    /// Those of the conditions, each with the variable that it ranges over.
    pub(crate) running: Vec<(Option<String>, Measure)>,
    pub(crate) measures: Vec<(Id, Term)>,
    pub(crate) lookbacks: Vec<Lookback>,
    pub(crate) folds: Vec<(Option<String>, Measure)>,
    /// The measures that are `MATCH_ROWTIME()`.
    pub(crate) times: Vec<Id>,
}

impl Operation {
    pub(crate) fn join(kind: JoinKind, conditions: Vec<Term>, ttl: Option<Span>) -> Self {
        Self::Join(Join { kind, keys: Vec::new(), conditions, as_of: None, ttl: [ttl; 2] })
    }

    pub(crate) fn group(keys: Vec<Id>, measures: Vec<Measure>, ttl: Option<Span>) -> Self {
        Self::Aggregate(Aggregate { keys, windows: None, measures, ttl })
    }

    /// The columns of its inputs that it uses itself.
    pub(crate) fn reads(&self) -> Vec<Id> {
        let of_terms = |terms: &[Term]| terms.iter().flat_map(|term| reads(&term.expr)).collect::<Vec<_>>();
        let of_measures = |measures: &[Measure]| measures.iter().flat_map(Measure::reads).collect::<Vec<_>>();
        match self {
            Self::Scan(_) | Self::Given { .. } | Self::Shared { .. } | Self::Values { .. } => Vec::new(),
            Self::Filter(conditions) => of_terms(conditions),
            Self::Extend(columns) => columns.iter().flat_map(|(_, term)| reads(&term.expr)).collect(),
            Self::Union(columns) => columns.iter().flat_map(|(_, parts)| parts.clone()).collect(),
            Self::Unnest { list, .. } => vec![*list],
            Self::Join(Join { keys, conditions, as_of, .. }) => {
                let times = as_of.iter().flat_map(|as_of| [&as_of.times[..], &[as_of.time]].concat());
                keys.iter().flat_map(|key| key.columns).chain(of_terms(conditions)).chain(times).collect()
            }
            Self::Aggregate(Aggregate { keys, windows, measures, .. }) => {
                [keys.clone(), of_measures(measures), windows.iter().map(|windows| windows.time).collect()]
                    .concat()
            }
            Self::Windows(Windowing { time, shape: Shape::Session { partition, .. }, .. }) => {
                [&partition[..], &[*time]].concat()
            }
            Self::Windows(windows) => vec![windows.time],
            Self::Rank(rank) => rank.order.iter().map(|by| by.column).chain(rank.partition.clone()).collect(),
            Self::Over(over) => {
                [over.partition.clone(), vec![over.time], of_measures(&over.measures)].concat()
            }
            Self::Pattern(pattern) => pattern.reads(),
        }
    }

    pub(crate) fn adds(&self, id: Id) -> bool {
        let is_measure = |measures: &[Measure]| measures.iter().any(|measure| measure.column == id);
        match self {
            Self::Scan(scan) => {
                scan.columns.iter().any(|(_, own)| *own == id)
                    || scan.time.as_ref().is_some_and(|time| time.column == id)
            }
            Self::Given { columns, time, .. } => columns.contains(&id) || *time == id,
            Self::Shared { columns, .. } => columns.iter().any(|(_, own)| *own == id),
            Self::Values { columns, .. } => columns.contains(&id),
            Self::Filter(_) | Self::Join(_) => false,
            Self::Extend(columns) => columns.iter().any(|(own, _)| *own == id),
            Self::Union(columns) => columns.iter().any(|(own, _)| *own == id),
            Self::Unnest { item, .. } => *item == id,
            Self::Aggregate(Aggregate { keys, windows, measures, .. }) => {
                keys.contains(&id)
                    || is_measure(measures)
                    || windows.iter().any(|windows| windows.bounds.contains(&id))
            }
            Self::Windows(windows) => windows.bounds.contains(&id),
            Self::Rank(rank) => rank.column == id,
            Self::Over(over) => is_measure(&over.measures),
            Self::Pattern(pattern) => {
                pattern.partition.contains(&id) || pattern.measures.iter().any(|(own, _)| *own == id)
            }
        }
    }
}

impl Pattern {
    fn reads(&self) -> Vec<Id> {
        let conditions = self.steps.iter().filter_map(|(_, condition)| condition.as_ref());
        let terms =
            conditions.clone().map(|(term, _)| term).chain(self.measures.iter().map(|(_, term)| term));
        let lookbacks = conditions.flat_map(|(_, lookbacks)| lookbacks).chain(&self.lookbacks);
        let last = lookbacks.filter_map(|lookback| {
            if let Lookback::Last { column, .. } = lookback { Some(*column) } else { None }
        });
        let folded = self.running.iter().chain(&self.folds).flat_map(|(_, measure)| measure.reads());
        terms
            .flat_map(|term| reads(&term.expr))
            .chain(last)
            .chain(folded)
            .chain(self.partition.clone())
            .chain([self.time])
            .collect()
    }
}

impl Rel {
    pub(crate) fn new(at: Place, operation: Operation, inputs: Vec<Self>) -> Self {
        Self { at, operation, inputs, needed: BTreeSet::new() }
    }

    /// One row with no columns.
    pub(crate) fn unit(at: Place) -> Self {
        Self::new(at, Operation::Values { columns: Vec::new(), rows: vec![Vec::new()] }, Vec::new())
    }

    /// Puts `operation` on top, unless that would do nothing.
    pub(crate) fn push(&mut self, operation: Operation) {
        self.push_at(self.at, operation);
    }

    pub(crate) fn push_at(&mut self, at: Place, operation: Operation) {
        if !matches!(&operation, Operation::Filter(all) if all.is_empty())
            && !matches!(&operation, Operation::Extend(all) if all.is_empty())
        {
            let input = std::mem::replace(self, Self::new(at, operation, Vec::new()));
            self.inputs.push(input);
        }
    }

    /// Takes off the top operation, which has one input.
    pub(crate) fn pop(&mut self) -> Operation {
        let input = self.inputs.remove(0);
        std::mem::replace(self, input).operation
    }

    /// The column that has the value of `expr`, which is added if need be.
    pub(crate) fn column_for(&mut self, term: Term, columns: &mut Columns) -> Id {
        if let Expr::Slot { index, .. } = term.expr {
            return index;
        }
        let id = columns.for_expr(&term.expr);
        self.push(Operation::Extend(vec![(id, term)]));
        id
    }

    pub(crate) fn has(&self, id: Id) -> bool {
        let passed_on = match &self.operation {
            Operation::Union(_) | Operation::Aggregate(_) | Operation::Pattern(_) => &[],
            Operation::Join(join) if !join.kind.gives_pairs() => &self.inputs[..1],
            _ => &self.inputs[..],
        };
        self.operation.adds(id) || passed_on.iter().any(|input| input.has(id))
    }

    /// Whether `test` holds for any operation in it. It does not look into what is shared.
    pub(crate) fn any(&self, test: &mut dyn FnMut(&Operation) -> bool) -> bool {
        test(&self.operation) || self.inputs.iter().any(|input| input.any(test))
    }
}

/// A query, with the names and numbers of its result's columns.
pub(crate) struct Bound {
    pub(crate) rel: Rel,
    pub(crate) columns: Vec<(String, Id)>,
}

impl Bound {
    pub(crate) fn ids(&self) -> Vec<Id> {
        self.columns.iter().map(|(_, id)| *id).collect()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    Table,
    View,
    With,
}

/// What several queries may read, and is computed once.
pub(crate) struct Shared {
    /// What its steps are named after.
    pub(crate) name: String,
    pub(crate) sharing: Sharing,
    pub(crate) query: Bound,
    pub(crate) readers: usize,
}

/// A query whose rows go somewhere. Its columns are those of its table, if it has one.
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) table: Option<Arc<Table>>,
    pub(crate) query: Bound,
    pub(crate) on_conflict: Option<OnConflict>,
    pub(crate) config: Config,
    pub(crate) at: Place,
    pub(crate) sql: String,
}

/// All queries of a script. Each of `shared` reads only those before it.
#[derive(Default)]
pub(crate) struct Logical {
    pub(crate) columns: Columns,
    pub(crate) shared: Vec<Shared>,
    pub(crate) outputs: Vec<Output>,
    operations: usize,
}

impl Logical {
    /// Counts one more operation against the limits.
    pub(crate) fn count(&mut self, at: Place) -> Fallible {
        self.operations += 1;
        crate::limits::OPERATIONS.check(self.operations, at)?;
        crate::limits::COLUMNS.check(self.columns.next(), at)
    }
}
