//! The plan: what a job over rows does, with every name resolved and every expression checked.
//!
//! A front end, such as `flow-spec`, makes a plan. This crate lowers it to a pipeline, through the same builder and operators
//! that Rust code uses. It knows no connector: sources, sinks and Rust functions come from a [`Registry`].

#[doc(hidden)]
mod explain;
#[doc(hidden)]
mod function;
#[doc(hidden)]
mod keying;
mod lower;
#[doc(hidden)]
mod matching;
#[doc(hidden)]
mod operator;
mod outline;
mod packed;
#[doc(hidden)]
mod plan;
mod registry;
#[doc(hidden)]
mod relational;
#[doc(hidden)]
mod retiming;
#[doc(hidden)]
mod time;
#[doc(hidden)]
mod unnest;

pub use outline::{ComputationOutline, Outline};
pub use registry::Registry;

/// What front ends, the harnesses and the command need. It may change in any release.
#[doc(hidden)]
pub mod engine {
    pub use crate::function::{AnyComputation, Emitted, Instance, KEY_COLUMNS, RowMaker};
    pub use crate::keying::{Keying, Setting};
    pub use crate::lower::{EmptyStandIns, StandIns};
    pub use crate::matching::{Fold, Folds, Lookback, MatchSelect, Summary};
    pub use crate::operator::{
        Calc, FunctionCall, Join, Lookup, Matching, Operator, Partners, RuleCompiler, Rules, Source, Window,
        WindowKind,
    };
    pub use crate::plan::Note;
    pub use crate::plan::{Node, Plan, Relation, Site};
    pub use crate::relational::{
        JoinPlan, JoinTiming, Relational, RelationalKind, SortColumn, TopPlan, change_column, is_changelog,
        split_change,
    };
    pub use crate::retiming::{Grid, Retiming};
    pub use crate::time::{EventTime, RowTime};
    pub use crate::unnest::Unnest;
}
