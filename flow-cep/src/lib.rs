//! Finds sequences of events. `docs/patterns.md` gives the exact rules.
//!
//! Build a [`Pattern`] from [`Step`]s, or read one as a [`PatternModel`]. Then feed a [`Matcher`] yourself,
//! or run it for each key of a stream with `KeyedPatterns`. That also runs [`Rule`]s, which change while the job runs.
//!
//! ```
//! use flow_cep::{Matcher, Outcome, Pattern, Step};
//! use flow_core::{Span, Timestamp};
//!
//! let card_testing = Pattern::begin(Step::new("probe").when(|cents: &i64| *cents < 100).times(2))
//!     .next(Step::new("cashout").when(|cents: &i64| *cents > 50_000))
//!     .within(Span::minutes(10))
//!     .build()?;
//!
//! let mut matcher = Matcher::new(card_testing);
//! matcher.push(Timestamp::from_seconds(1), 10)?;
//! matcher.push(Timestamp::from_seconds(2), 20)?;
//! let outcomes = matcher.push(Timestamp::from_seconds(3), 90_000)?;
//! let [Outcome::Matched(found)] = &outcomes[..] else { panic!("one match was expected") };
//! assert_eq!(found.events("probe"), [&10, &20]);
//! # Ok::<(), flow_core::BoxError>(())
//! ```

mod buffer;
mod condition;
mod error;
mod matcher;
mod model;
mod nfa;
mod operator;
mod outcome;
mod partial;
mod pattern;
mod policy;
mod rules;
mod run;
mod step;
mod stored;
#[cfg(feature = "runtime")]
mod streams;
mod validate;
mod waiting;

pub use condition::{Condition, SoFar};
pub use error::PatternError;
pub use matcher::Matcher;
pub use model::PatternModel;
pub use operator::PatternOperator;
pub use outcome::{Match, Outcome};
pub use pattern::{Pattern, PatternBuilder};
pub use policy::{AfterMatch, WhenFull};
pub use rules::{Rule, RuleMatch, RulesOperator, check_rule_id};
pub use step::{Follow, Repeat, Step};
#[cfg(feature = "runtime")]
pub use streams::KeyedPatterns;
