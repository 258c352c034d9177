//! Finds a stolen card being tried out: small payments in a row, and then a large one. It reads lines such as
//! `1700000000 4000-1 99` from standard input: a time, a card and cents.

use std::collections::HashMap;

use flow_cep::{AfterMatch, Matcher, Outcome, Pattern, Step};
use flow_core::{Fallible, Span, Timestamp};

fn main() -> Fallible {
    let pattern = Pattern::begin(Step::new("probes").when(|cents: &i64| *cents < 100).times(2))
        .next(Step::new("cashout").when(|cents: &i64| *cents > 50_000))
        .within(Span::minutes(10))
        .after_match(AfterMatch::SkipPastLastEvent)
        .build()?;

    let mut matchers = HashMap::new();
    for line in std::io::stdin().lines() {
        let line = line?;
        let [seconds, card, cents] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("`{line}` is not a time, a card and cents").into());
        };
        let matcher = matchers.entry(card.to_owned()).or_insert_with(|| Matcher::new(pattern.clone()));
        for outcome in matcher.push(Timestamp::from_seconds(seconds.parse()?), cents.parse()?)? {
            if let Outcome::Matched(found) = outcome {
                println!("{card}: {:?}, then {:?}", found.events("probes"), found.events("cashout"));
            }
        }
    }
    Ok(())
}
