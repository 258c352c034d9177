//! What a node of the plan can do.

use std::sync::Arc;

use flow_cep::Pattern;
use flow_connector::engine::Endpoint;
use flow_core::{Fallible, Row, Span, StepConfig};
use flow_expr::engine::{Aggregator, Formula, Projection, Rows};
use flow_operators::Windows;
use flow_options::engine::Place;

use crate::keying::{Keying, Setting};
use crate::matching::{MatchSelect, Summary};
use crate::time::EventTime;
use crate::unnest::Unnest;

pub enum Operator {
    Source(Box<Source>),
    Calc(Calc),
    /// The calculation is done for each item.
    Unnest(Unnest, Calc),
    /// Gives rows the node's schema, which has the same columns.
    Relabel,
    Union,
    Dedupe {
        key: Keying,
        within: Span,
    },
    Window(Box<Window>),
    Join(Box<Join>),
    Lookup(Box<Lookup>),
    Pattern(Box<Matching>),
    /// Its last input has the changes of its rules.
    Rules(Box<Rules>),
    Function(FunctionCall),
    Relational(Box<crate::relational::Relational>),
    Retime(crate::retiming::Retiming),
    /// A source of these rows.
    Values(Vec<Row>),
    /// One of the streams that the plan is lowered onto.
    Given(usize),
    /// Another output of its input's node. Reading one may change what that node does.
    Side(String),
    /// The bad rows of all nodes of its step. Its input is the step's main output.
    Errors,
    /// With no endpoint, it is a stream that only a test's stand-ins watch.
    Sink(Option<Box<Endpoint>>),
}

pub struct Source {
    pub endpoint: Endpoint,
    pub unnest: Option<Unnest>,
    /// The last columns of the node's schema. Each may read those before it.
    pub computed: Vec<Formula>,
    pub time: Option<EventTime>,
    pub max_rate: Option<(f64, Place)>,
    pub row_size: usize,
    /// Whether the records that its format passes over are only counted.
    pub passes_over: bool,
    /// Whether it is loaded before the streams that are joined with it.
    pub is_table: bool,
}

/// A filter and then a projection.
#[derive(Clone, Default)]
pub struct Calc {
    pub conditions: Vec<Formula>,
    /// None leaves the row as it is.
    pub projection: Option<Projection>,
}

impl Calc {
    #[inline]
    pub(crate) fn admits(&self, rows: &Rows<'_>, raw: impl Fn() -> String) -> Fallible<bool> {
        Formula::all_hold(&self.conditions, rows, raw)
    }
}

/// `having` and `select` read the window's bounds and then its aggregates as one row, and its key as the other.
pub struct Window {
    pub windows: WindowKind,
    pub key: Keying,
    /// Each with a formula to describe its failures, and its call without secrets.
    pub aggregators: Vec<(Aggregator, Formula, String)>,
    pub having: Option<Formula>,
    pub select: Projection,
}

#[derive(Clone)]
pub enum WindowKind {
    ByEventTime(Windows<Row>),
    Cumulating(flow_relational::Cumulate),
    ByWallClock(flow_relational::ClockWindows),
}

impl Window {
    pub const RESULTS: usize = 0;
    pub const KEY: usize = 1;
    pub const BOUNDS: [&str; 2] = ["window_start", "window_end"];
}

/// Which right rows a left one meets.
pub enum Partners {
    ByTime(flow_operators::Join<Row, Row>),
    /// The one that its key has when it comes. A right row for which `deleted` holds takes that away.
    Current {
        keeps_left: bool,
        deleted: Option<Formula>,
    },
}

/// Its expressions read the left row and the right one.
pub struct Join {
    pub partners: Partners,
    pub keys: [Vec<Formula>; 2],

    pub key_types: Vec<flow_core::Type>,
    /// The equalities, in words that stay the same while the keys do.
    pub equalities: Setting,
    /// What else partners must meet.
    pub further: Vec<Formula>,
    /// What a result must meet.
    pub after: Vec<Formula>,
    pub select: Projection,
}

/// A join whose right side stays in its database. Its expressions read the left row and the table's.
#[derive(Clone)]
pub struct Lookup {
    pub endpoint: Endpoint,
    /// The table's columns that are compared, and for each its value from the left row.
    pub columns: Vec<usize>,
    pub key: Vec<Formula>,
    pub cache: Option<flow_operators::LookupCache>,
    pub keeps_left: bool,
    /// What else partners must meet, and what a result must meet.
    pub further: Vec<Formula>,
    pub after: Vec<Formula>,
    pub select: Projection,
}

pub struct Matching {
    pub pattern: Pattern<Row, Summary>,
    pub key: Keying,
    /// The aggregates that a partial match keeps up.
    pub folds: Setting,
    pub select: MatchSelect,
    pub domain: flow_core::TimeDomain,
}

/// Patterns that arrive as rows. The node's columns are a rule's id and, as JSON, what it selects.
pub struct Rules {
    pub key: Keying,
    /// Where a change has the rule's id, and the rule.
    pub columns: [usize; 2],
    pub compiler: Arc<dyn RuleCompiler>,
}

/// The front end's reading of a rule's JSON.
pub trait RuleCompiler: Send + Sync {
    /// The one text that all spellings of a rule have.
    fn respell(&self, json: &str) -> String;

    fn compile(&self, json: &str) -> Fallible<flow_cep::Rule<Row, Row, Summary>>;
}

/// A registered Rust computation.
pub struct FunctionCall {
    pub function: String,
    pub config: StepConfig,
    /// Each input's name and key.
    pub inputs: Vec<(String, Keying)>,
    /// The name of its main output.
    pub main: String,
}
