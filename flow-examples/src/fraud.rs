//! Three fraud rules over the events of payment cards. `pipelines/fraud.yaml` has the same as a document.

use flow_cep::{
    AfterMatch, Condition, KeyedPatterns, Match, Pattern, PatternError, PatternModel, Rule, Step,
};
use flow_core::{Span, Timestamp};
use flow_runtime::Stream;
use serde::{Deserialize, Serialize};

/// What a card was used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// An order was placed, to be paid later.
    Order,
    /// A payment.
    Payment,
}

/// One use of a card.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CardEvent {
    /// Its number.
    pub id: u64,
    /// What it was.
    pub kind: Kind,
    /// Whose.
    pub card: String,
    /// How much.
    pub cents: u64,
    /// Where.
    pub country: String,
    /// When.
    pub at: Timestamp,
}

impl CardEvent {
    fn is_payment(&self) -> bool {
        self.kind == Kind::Payment
    }
}

/// A rule that a card has broken.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// Which.
    pub rule: String,
    /// The card.
    pub card: String,
    /// The ids of the events that broke it.
    pub events: Vec<u64>,
}

/// Three tiny payments that try a stolen card out, and then a large one.
pub fn card_testing() -> Result<Pattern<CardEvent>, PatternError> {
    Pattern::begin(
        Step::new("probe").when(|event: &CardEvent| event.is_payment() && event.cents < 100).times(3),
    )
    .followed_by(Step::new("cashout").when(|event: &CardEvent| event.is_payment() && event.cents > 50_000))
    .within(Span::minutes(10))
    .after_match(AfterMatch::SkipPastLastEvent)
    .build()
}

/// Two payments in different countries within half an hour.
pub fn impossible_travel() -> Result<Pattern<CardEvent>, PatternError> {
    let abroad = Step::new("there").when(CardEvent::is_payment).when_with(|event, so_far| {
        so_far.last("here").is_some_and(|here: &CardEvent| here.country != event.country)
    });
    Pattern::begin(Step::new("here").when(CardEvent::is_payment))
        .followed_by(abroad)
        .within(Span::minutes(30))
        .after_match(AfterMatch::SkipPastLastEvent)
        .build()
}

/// An order, and for an hour no payment of its amount.
pub fn never_paid() -> Result<Pattern<CardEvent>, PatternError> {
    let settles = Step::new("paid")
        .when(CardEvent::is_payment)
        .when_with(|event, so_far| so_far.last("placed").is_some_and(|order| order.cents == event.cents));
    Pattern::begin(Step::new("placed").when(|event: &CardEvent| event.kind == Kind::Order))
        .not_followed_by(settles)
        .within(Span::hours(1))
        .build()
}

/// The alerts of all three rules. `events` must have event time.
pub fn alerts(events: &Stream<CardEvent>) -> Result<Stream<Alert>, PatternError> {
    let by_card = events.key_by(|event| event.card.clone());
    let rule =
        |name: &'static str, pattern| by_card.pattern(name, pattern).map(move |found| alert(name, &found));
    Ok(rule("card_testing", card_testing()?)
        .union(&rule("impossible_travel", impossible_travel()?))
        .union(&rule("never_paid", never_paid()?)))
}

fn alert(rule: &str, found: &Match<CardEvent>) -> Alert {
    let events = found.iter().map(|(_, _, event)| event.id).collect();
    Alert { rule: rule.to_owned(), card: found.first_event().card.clone(), events }
}

/// The conditions that a rule may have when it is sent as data.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// A payment of more than this.
    CentsAbove(u64),
    /// A payment of less than this.
    CentsBelow(u64),
}

/// Adds, replaces or removes a rule.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RuleChange {
    /// Which.
    pub id: String,
    /// None removes it.
    pub rule: Option<PatternModel<Test>>,
    /// From when.
    pub at: Timestamp,
}

/// The alerts of the rules that `changes` bring while the job runs. Both streams must have event time.
pub fn alerts_by_rules(events: &Stream<CardEvent>, changes: &Stream<RuleChange>) -> Stream<Alert> {
    let condition = |&test: &Test| {
        let holds = move |event: &CardEvent| match test {
            Test::CentsAbove(cents) => Ok(event.is_payment() && event.cents > cents),
            Test::CentsBelow(cents) => Ok(event.is_payment() && event.cents < cents),
        };
        Ok::<_, PatternError>(Condition::on_event(holds).labelled(&format!("{test:?}")))
    };
    let compile = move |model: &PatternModel<Test>| Ok(Rule::from(model.builder(condition)?.build()?));
    let changes = changes.map(|change| (change.id, change.rule));
    let by_card = events.key_by(|event| event.card.clone());
    by_card.rules("added", &changes, compile).map(|found| alert(&found.rule, &found.value))
}
