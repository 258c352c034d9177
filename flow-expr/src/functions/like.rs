//! `LIKE`.

use crate::call::Arguments;
use crate::error::{Failure, Outcome};

/// Goes back only to the last `%`, so no pattern takes exponential time. Plain text after a `%` is searched for in linear
/// time. What has a `_` or an escape is tried at each place, for as long as that stays near linear.
pub(super) fn like(of: &Arguments<'_>) -> Outcome {
    let escape = of.text(2).chars().next();
    let (mut rest, mut pattern, mut retry) = (of.text(0).chars(), of.text(1).chars(), None);
    for _ in 0..(1 << 22) + 32 * (rest.as_str().len() + pattern.as_str().len()) {
        let fits = match pattern.next() {
            mark @ Some(_) if mark == escape => {
                let literal = pattern
                    .next()
                    .ok_or(Failure::Argument { what: "a LIKE pattern ends with its escape character" })?;
                rest.next() == Some(literal)
            }
            Some('%') => {
                let (all, value) = (pattern.as_str(), rest.as_str());
                let plain = &all[..all
                    .find(|letter| letter == '%' || letter == '_' || Some(letter) == escape)
                    .unwrap_or(all.len())];
                match all[plain.len()..].chars().next() {
                    None => return Ok(value.ends_with(plain).into()),
                    Some('%') if escape != Some('%') => {
                        let Some(at) = value.find(plain) else { return Ok(false.into()) };
                        (rest, pattern) = (value[at + plain.len()..].chars(), all[plain.len()..].chars());
                    }
                    _ => retry = Some((rest.clone(), pattern.clone())),
                }
                true
            }
            Some('_') => rest.next().is_some(),
            Some(literal) => rest.next() == Some(literal),
            None if rest.as_str().is_empty() => return Ok(true.into()),
            None => false,
        };
        if !fits {
            let Some(again) = retry.as_mut().and_then(|again| again.0.next().map(|_| again.clone())) else {
                return Ok(false.into());
            };
            (rest, pattern) = again;
        }
    }
    Err(Failure::Argument {
        what: "the LIKE pattern nearly fits at too many places of this value; use fewer `_` after its `%`",
    }
    .into())
}
