//! A pattern as data.

use std::fmt;

use flow_core::Span;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{AfterMatch, Condition, Follow, PatternBuilder, PatternError, Repeat, Step, WhenFull};

/// A pattern as a pipeline document spells it, read with serde. Its conditions are of type `C`, in a language of
/// the caller's choosing. An unknown key is an error.
///
/// ```
/// use flow_cep::{Condition, PatternError, PatternModel};
///
/// let model: PatternModel = serde_json::from_str(
///     r#"{ "within": "1m", "steps": [{ "name": "tries", "where": "denied", "times": { "min": 3 } }] }"#,
/// )?;
/// let pattern = model.builder(|wanted: &String| {
///     let wanted = wanted.clone();
///     Ok::<_, PatternError>(Condition::on_event(move |event: &String| Ok(*event == wanted)))
/// })?.build()?;
/// assert_eq!(pattern.to_string(), "tries{3,}, all within 1m");
/// # Ok::<(), flow_core::BoxError>(())
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a pattern with `steps`")]
pub struct PatternModel<C = String> {
    steps: Vec<StepModel<C>>,
    within: Option<Span>,
    #[serde(default)]
    after_match: AfterMatch,
    #[serde(default)]
    when_full: WhenFull,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a step with a `name` or a `group`")]
struct StepModel<C> {
    name: Option<String>,
    group: Option<Vec<Self>>,
    #[serde(rename = "where")]
    condition: Option<C>,
    until: Option<C>,
    follow: Option<Follow>,
    times: Option<Times>,
    repeat: Option<Repeat>,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    greedy: bool,
    within: Option<Span>,
}

impl<C> PatternModel<C> {
    /// The names of its steps, in order.
    pub fn step_names(&self) -> Vec<&str> {
        fn names<C>(steps: &[StepModel<C>]) -> Vec<&str> {
            steps
                .iter()
                .flat_map(|step| {
                    step.name.as_deref().into_iter().chain(names(step.group.as_deref().unwrap_or_default()))
                })
                .collect()
        }
        names(&self.steps)
    }

    /// The builder of the pattern, with each condition made by `compile`.
    pub fn builder<T, E: From<PatternError>>(
        &self,
        compile: impl FnMut(&C) -> Result<Condition<T>, E>,
    ) -> Result<PatternBuilder<T>, E> {
        self.add_to(PatternBuilder::empty(None), compile)
    }

    /// The same, on top of a builder such as [`Pattern::summarizing`](crate::Pattern::summarizing) gives.
    pub fn add_to<T, S, E: From<PatternError>>(
        &self,
        mut builder: PatternBuilder<T, S>,
        mut compile: impl FnMut(&C) -> Result<Condition<T, S>, E>,
    ) -> Result<PatternBuilder<T, S>, E> {
        for step in &self.steps {
            builder = builder.then(step.to_step(&mut compile)?);
        }
        let builder = builder.after_match(self.after_match.clone()).when_full(self.when_full);
        Ok(self.within.into_iter().fold(builder, PatternBuilder::within))
    }
}

impl<C> StepModel<C> {
    fn to_step<T, S, E: From<PatternError>>(
        &self,
        compile: &mut impl FnMut(&C) -> Result<Condition<T, S>, E>,
    ) -> Result<Step<T, S>, E> {
        let bare = match (&self.name, &self.group) {
            (Some(name), None) => Step::new(name),
            (None, Some(steps)) => {
                Step::group(steps.iter().map(|step| step.to_step(compile)).collect::<Result<Vec<_>, E>>()?)
            }
            (Some(name), Some(_)) => {
                return Err(PatternError::Step { step: name.clone(), fault: "a group has no `name`" }.into());
            }
            (None, None) => {
                return Err(
                    PatternError::Whole { fault: "has a step with neither a `name` nor a `group`" }.into()
                );
            }
        };
        Ok(Step {
            conditions: self.condition.iter().map(&mut *compile).collect::<Result<_, E>>()?,
            until: self.until.iter().map(compile).collect::<Result<_, E>>()?,
            follow: self.follow,
            times: self.times.map(|Times { min, max }| (min, max)),
            repeat: self.repeat,
            optional: self.optional,
            greedy: self.greedy,
            within: self.within,
            ..bare
        })
    }
}

#[derive(Debug, Clone, Copy, Serialize)]
struct Times {
    min: u32,
    max: Option<u32>,
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CountOrRange)
    }
}

struct CountOrRange;

/// A negative count becomes zero, which the builder refuses with the step's name.
fn count<E: de::Error>(number: i64) -> Result<u32, E> {
    number.max(0).try_into().map_err(|_| E::custom(format_args!("`times` may be {} at most", u32::MAX)))
}

impl<'de> Visitor<'de> for CountOrRange {
    type Value = Times;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a count, or `min` and `max`")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Times, E> {
        count(number).map(|count| Times { min: count, max: Some(count) })
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Times, E> {
        self.visit_i64(number.try_into().unwrap_or(i64::MAX))
    }

    /// A variable's value is text.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Times, E> {
        let number = text.parse().map_err(|_| E::invalid_type(de::Unexpected::Str(text), &self))?;
        self.visit_i64(number)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Times, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Range {
            min: Option<i64>,
            max: Option<i64>,
        }
        let Range { min, max } = Range::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Times { min: count(min.unwrap_or(1))?, max: max.map(count).transpose()? })
    }
}
