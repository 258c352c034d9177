//! Made-up card events, with frauds planted among them.

use flow_core::{Span, Timestamp};
use flow_examples::fraud::Kind::{Order, Payment};
use flow_examples::fraud::{Alert, CardEvent};
use flow_testkit::Random;

const START: Timestamp = Timestamp::from_seconds(1_769_817_600);
/// From when the rule applies that is added while the job runs.
pub(crate) const RULE_BEGINS: Timestamp = Timestamp::from_millis(START.as_millis() + 20_000_000);
const COUNTRIES: [&str; 4] = ["DE", "FR", "PL", "PT"];

/// The events, up to five seconds out of order, and the alerts that they should raise.
pub(crate) fn generate() -> (Vec<CardEvent>, Vec<Alert>) {
    let (mut random, mut events, mut planted) = (Random::new(1), Vec::new(), Vec::new());
    for second in 0..30_000 {
        let customer = random.size(0..=1999);
        let (home, cents) = (COUNTRIES[customer % COUNTRIES.len()], random.size(100..=20_000) as u64);
        let (rule, story) = match random.size(0..=999) {
            0 => (
                Some("card_testing"),
                vec![(Payment, 1, home), (Payment, 50, home), (Payment, 99, home), (Payment, 90_000, home)],
            ),
            1 => (Some("impossible_travel"), vec![(Payment, cents, home), (Payment, cents, "NZ")]),
            2 => (Some("never_paid"), vec![(Order, cents, home)]),
            3..100 => (None, vec![(Order, cents, home), (Payment, cents, home)]),
            100..103 => {
                let has_begun = START + Span::seconds(second) >= RULE_BEGINS;
                (has_begun.then_some("big_ticket"), vec![(Payment, 200_000 + cents, home)])
            }
            _ => (None, vec![(Payment, cents, home)]),
        };
        let card = format!("4000-{:05}", if rule.is_some() { 2000 + second } else { customer as i64 });
        let first = events.len() as u64;
        for (index, (kind, cents, country)) in story.into_iter().enumerate() {
            let at = START + Span::seconds(second + 40 * index as i64);
            events.push(CardEvent {
                id: events.len() as u64,
                kind,
                card: card.clone(),
                cents,
                country: country.to_owned(),
                at,
            });
        }
        planted.extend(rule.map(|rule| Alert {
            rule: rule.to_owned(),
            card,
            events: (first..events.len() as u64).collect(),
        }));
    }
    events.sort_by_cached_key(|event| event.at + Span::millis(random.number(0..=5000)));
    (events, planted)
}
