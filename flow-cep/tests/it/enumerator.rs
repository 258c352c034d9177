//! Random patterns against an enumerator that unrolls every repetition and tries every choice of events.

use std::collections::BTreeSet;
use std::sync::Arc;

use flow_cep::{Follow, Matcher, Outcome, Pattern, PatternOperator, Repeat, Step};
use flow_core::{Span, TimeDomain, Timestamp};
use flow_testkit::{OperatorHarness, Random, TestOutput, for_seeds};

use crate::{Event, spelled};

const LETTERS: [char; 3] = ['x', 'y', 'z'];

#[derive(Clone)]
struct Shape {
    name: String,
    letters: Vec<char>,
    group: Vec<Shape>,
    follow: Option<Follow>,
    times: Option<(u32, Option<u32>, Repeat)>,
    optional: bool,
    /// A negation that stands before it: whether it minds only the next event, and its letter.
    negation: Option<(bool, char)>,
}

fn shapes(random: &mut Random, depth: usize, names: &mut usize) -> Vec<Shape> {
    let mut all: Vec<Shape> = Vec::new();
    for index in 0..random.size(1..=3 - depth.min(1)) {
        *names += 1;
        let name = format!("s{names}_");
        let group =
            if depth < 2 && random.chance(0.25) { shapes(random, depth + 1, names) } else { Vec::new() };
        let min = random.number(1..=2) as u32;
        let times = (
            min,
            random.pick(&[Some(min), Some(min + 1), None]),
            random.pick(&[Repeat::Consecutive, Repeat::Relaxed, Repeat::Any]),
        );
        // A group's first step is always taken, and a negation stands between two plain steps.
        let optional = (depth == 0 || index > 0) && random.chance(0.2);
        let is_plain = |shape: &Shape| !shape.optional && shape.times.is_none() && shape.group.is_empty();
        let mut shape = Shape {
            name,
            letters: vec![random.pick(&LETTERS), random.pick(&LETTERS)],
            group,
            follow: (index > 0)
                .then(|| random.pick(&[Follow::Next, Follow::FollowedBy, Follow::FollowedByAny])),
            times: random.chance(0.4).then_some(times),
            optional,
            negation: None,
        };
        shape.negation = (all.last().is_some_and(is_plain) && !shape.optional && random.chance(0.3))
            .then(|| (random.chance(0.5), random.pick(&LETTERS)));
        all.push(shape);
    }
    all
}

fn steps<T: 'static>(shapes: &[Shape], letter_of: fn(&T) -> char) -> Vec<Step<T>> {
    let mut all = Vec::new();
    for shape in shapes {
        if let Some((adjacent, letter)) = shape.negation {
            let negation =
                Step::new(format!("not {}", shape.name)).when(move |event| letter_of(event) == letter);
            all.push(negation.follow(if adjacent { Follow::NotNext } else { Follow::NotFollowedBy }));
        }
        let letters = shape.letters.clone();
        let step = if shape.group.is_empty() {
            Step::new(&shape.name).when(move |event| letters.contains(&letter_of(event)))
        } else {
            Step::group(steps(&shape.group, letter_of))
        };
        let step = match shape.times {
            Some((min, Some(max), repeat)) => step.between(min, max).repeat(repeat),
            Some((min, None, repeat)) => step.at_least(min).repeat(repeat),
            None => step,
        };
        let step = shape.follow.into_iter().fold(step, Step::follow);
        all.push(if shape.optional { step.optional() } else { step });
    }
    all
}

type Taken = Vec<(String, usize)>;

/// Every way to extend each of `sofar` through `shapes`, the first of which is entered by `entry`.
fn through(shapes: &[Shape], entry: Follow, mut sofar: BTreeSet<Taken>, input: &[char]) -> BTreeSet<Taken> {
    for shape in shapes {
        let (min, max, repeat) = shape.times.unwrap_or((1, Some(1), Repeat::Relaxed));
        let mut follow = shape.follow.unwrap_or(entry);
        let (mut round, mut ends) = (sofar.clone(), if shape.optional { sofar } else { BTreeSet::new() });
        for count in 1..=max.unwrap_or(input.len() as u32) {
            let before: Vec<Taken> = round.iter().cloned().collect();
            round =
                before.into_iter().flat_map(|taken| once(shape, follow, count == 1, &taken, input)).collect();
            ends.extend(round.iter().filter(|_| count >= min).cloned());
            follow = [Follow::Next, Follow::FollowedBy, Follow::FollowedByAny][repeat as usize];
        }
        sofar = ends;
    }
    sofar
}

fn once(shape: &Shape, follow: Follow, is_first_round: bool, taken: &Taken, input: &[char]) -> Vec<Taken> {
    let from = taken.last().map_or(0, |(_, place)| place + 1);
    let fitting = (from..input.len()).filter(|&place| shape.letters.contains(&input[place]));
    let longer: Vec<Taken> = match follow {
        _ if !shape.group.is_empty() => {
            through(&shape.group, follow, [taken.clone()].into(), input).into_iter().collect()
        }
        _ => {
            let allowed = fitting.enumerate().filter(|&(nth, place)| {
                taken.is_empty()
                    || follow == Follow::FollowedByAny
                    || place == from
                    || (follow == Follow::FollowedBy && nth == 0)
            });
            allowed.map(|(_, place)| [taken.clone(), vec![(shape.name.clone(), place)]].concat()).collect()
        }
    };
    let is_vetoed = |longer: &Taken| {
        shape.negation.is_some_and(|(adjacent, letter)| {
            is_first_round
                && input[from..=if adjacent { from } else { longer[taken.len()].1 }].contains(&letter)
        })
    };
    longer.into_iter().filter(|longer| !is_vetoed(longer)).collect()
}

#[test]
fn the_matcher_finds_what_the_enumerator_finds_and_then_holds_nothing() {
    for_seeds(1500, |random| {
        let (shapes, within) = (shapes(random, 0, &mut 0), random.number(2..=9));
        let input: Vec<char> = (0..8).map(|_| random.pick(&LETTERS)).collect();
        let in_time = |taken: &&Taken| {
            taken.first().zip(taken.last()).is_some_and(|(first, last)| ((last.1 - first.1) as i64) < within)
        };
        let spell = |taken: &Taken| {
            taken.iter().map(|(step, place)| format!("{step}{place}")).collect::<Vec<_>>().join(" ")
        };
        let expected: Vec<String> = through(&shapes, Follow::FollowedBy, [Vec::new()].into(), &input)
            .iter()
            .filter(in_time)
            .map(spell)
            .collect();

        fn pattern<T: 'static>(
            shapes: &[Shape],
            within: i64,
            letter_of: fn(&T) -> char,
        ) -> flow_core::Fallible<Pattern<T>> {
            let mut steps = steps(shapes, letter_of).into_iter();
            Ok(steps
                .next()
                .map(|first| steps.fold(Pattern::begin(first), flow_cep::PatternBuilder::then))
                .ok_or("no steps")?
                .within(Span::millis(within))
                .build()?)
        }
        // Each event holds a reference to this, which shows whether all were freed.
        let token = Arc::new(());
        let (mut matcher, mut found) =
            (Matcher::new(pattern(&shapes, within, |(event, _): &(Event, Arc<()>)| event.0)?), Vec::new());
        let in_state = pattern(&shapes, within, |event: &Event| event.0)?;
        let mut keyed = OperatorHarness::new(move |setup| {
            PatternOperator::new(setup, in_state.clone(), TimeDomain::EventTime)
        })?;
        for (place, &letter) in input.iter().enumerate() {
            for outcome in
                matcher.push(Timestamp::from_millis(place as i64), ((letter, place), token.clone()))?
            {
                if let Outcome::Matched(one) = outcome {
                    found.push(spell(
                        &one.iter().map(|(step, _, (event, _))| (step.to_owned(), event.1)).collect(),
                    ));
                }
            }
            keyed.push((), place as i64, (letter, place))?;
            keyed.advance_watermark(place as i64 - random.number(0..=2))?;
            keyed.evict()?;
        }
        drop(matcher.advance(Timestamp::from_millis(100)));
        keyed.advance_watermark(100)?;

        TestOutput::from(found).assert_unordered(expected.clone());
        keyed.output().map(spelled).assert_unordered(expected);
        assert_eq!((matcher.pending(), Arc::strong_count(&token), keyed.keys()?), (0, 1, vec![]));
        Ok(())
    });
}
