//! The operators behind SQL, for records of any type.
//!
//! Most of them read and write a *changelog*: a stream of [`Change`]s, each of which adds a record to a table or takes one
//! back. Each is an ordinary [`Computation`](flow_core::Computation), which `process` runs in a job and a harness drives in a test.

mod change;
mod clock_windows;
mod cumulate;
mod expiry;
mod group;
mod join;
mod keep_first;
mod latest;
mod mini_batch;
mod over;
mod ranking;
mod retime;
mod running;
mod settle;
mod top;

pub use change::{Change, ChangeKind};
pub use clock_windows::{ClockWindowOperator, ClockWindows};
pub use cumulate::{Cumulate, CumulateOperator};
pub use group::GroupAggregate;
pub use join::{Input, RegularJoin, RegularJoinOperator};
pub use keep_first::KeepFirst;
pub use latest::{Normalize, TableJoin};
pub use over::{Frame, Over};
pub use retime::Retime;
pub use running::{Multiset, Reversible, RunningAggregate};
pub use settle::{OnConflict, Settle};
pub use top::{Top, TopN, WindowTopN};

#[derive(Debug, thiserror::Error)]
#[error("{what} must be {wanted}")]
struct BadSetting {
    what: &'static str,
    wanted: &'static str,
}

fn require(holds: bool, what: &'static str, wanted: &'static str) -> flow_core::Result<()> {
    if holds { Ok(()) } else { Err(flow_core::Error::invalid(BadSetting { what, wanted })) }
}

/// Implements `Debug` by the type's name alone, since operators hold closures.
macro_rules! opaque {
    ($name:ident $(<$($parameter:ident $(: $bound:path)?),*>)?) => {
        impl $(<$($parameter $(: $bound)?),*>)? std::fmt::Debug for $name $(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
use opaque;
