//! A pattern as the ways that lead from each step to others.
//!
//! Repetitions are counted rather than unrolled, so `times: 1000000` costs no more than `times: 2`. Stored partial
//! matches refer to elements and ways by index, so their order here is part of the stored format.

use std::sync::Arc;

use flow_core::Span;
use smallvec::SmallVec;

use crate::outcome::Names;
use crate::policy::Policy;
use crate::{AfterMatch, Condition, Follow, PatternError, Repeat, Step};

/// The whole pattern is a group too.
pub(crate) const ROOT: usize = 0;

/// The most memory for the ways between steps, which grow with the square of the optional ones, or the cube.
const MAX_BYTES_OF_WAYS: usize = 16 << 20;

/// For each element on a step's path, which round it is in.
pub(crate) type Rounds = SmallVec<[u32; 4]>;

pub(crate) struct Nfa<T, S> {
    pub(crate) elements: Vec<Element<T, S>>,
    pub(crate) names: Arc<Names>,
    pub(crate) policy: Policy<T, S>,
    pub(crate) outline: String,
    /// Where in `outline` the steps end, and the pattern's `within` begins.
    pub(crate) steps_end: usize,
    /// Whether an event that fits no step can still close a way.
    pub(crate) minds_neighbours: bool,
}

/// A step or a group.
pub(crate) struct Element<T, S> {
    pub(crate) conditions: Vec<Condition<T, S>>,
    pub(crate) until: Vec<Condition<T, S>>,
    pub(crate) follow: Follow,
    pub(crate) within: Option<Span>,
    pub(crate) greedy: bool,
    /// From the root down to itself.
    pub(crate) path: Vec<usize>,
    /// What a partial match may do after this step, nearest first. The root's start a match.
    pub(crate) ways: Vec<Way>,
    /// The `not_followed_by` steps right after it, which hold between its repetitions too.
    pub(crate) vetoes: Vec<usize>,
    repeat: Follow,
    min: u32,
    max: Option<u32>,
    optional: bool,
    children: Vec<usize>,
}

#[derive(Clone)]
pub(crate) struct Way {
    pub(crate) goal: Goal,
    /// The place on the path of the innermost element that it stays in.
    pub(crate) stays_in: usize,
    /// Whether it starts another round of that element.
    again: bool,
    /// The negations that it leads past.
    pub(crate) negations: Vec<usize>,
    /// The greedy steps that it leaves or skips.
    pub(crate) yields_to: Vec<usize>,
    pub(crate) within: Option<Span>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    Take(usize, Follow),
    Complete,
    CompleteOnNextEvent,
    CompleteAtDeadline,
    /// Once this greedy last step can take no more.
    CompleteWhenSated(usize),
}

impl Way {
    /// The step that it leads to, and the negations before that.
    pub(crate) fn steps(&self) -> impl Iterator<Item = usize> {
        let target = if let Goal::Take(step, _) = self.goal { Some(step) } else { None };
        target.into_iter().chain(self.negations.iter().copied())
    }
}

impl<T, S> Element<T, S> {
    pub(crate) fn is_group(&self) -> bool {
        !self.children.is_empty()
    }

    fn is_negation(&self) -> bool {
        matches!(self.follow, Follow::NotNext | Follow::NotFollowedBy)
    }
}

impl<T, S> Nfa<T, S> {
    pub(crate) fn compile(steps: Vec<Step<T, S>>, policy: Policy<T, S>) -> Result<Self, PatternError> {
        let mut outline = outline(&steps);
        let steps_end = outline.len();
        outline.extend(policy.within.map(|within| format!(", all within {within}")));
        let (mut elements, mut names) = (Vec::new(), Vec::new());
        flatten(Step::group(steps), Vec::new(), &mut elements, &mut names);
        let takers = names
            .iter()
            .zip(&elements)
            .map(|(name, one)| (!one.is_group() && !one.is_negation()).then(|| name.clone()));
        let mut nfa = Self {
            names: Arc::new(Names(takers.collect())),
            elements,
            policy,
            outline,
            steps_end,
            minds_neighbours: false,
        };
        if let AfterMatch::SkipToFirst(step) | AfterMatch::SkipToLast(step) = &nfa.policy.after_match {
            nfa.names.find(step).ok_or_else(|| nfa.names.unknown_step(step))?;
        }
        let mut bytes_of_ways = 0;
        for index in (0..nfa.elements.len())
            .filter(|&index| index == ROOT || nfa.names.0[index].is_some())
            .collect::<Vec<_>>()
        {
            let ways = nfa.ways_from(index);
            for way in &ways {
                bytes_of_ways +=
                    size_of::<Way>() + size_of_val(&way.negations[..]) + size_of_val(&way.yields_to[..]);
                if bytes_of_ways > MAX_BYTES_OF_WAYS {
                    return Err(PatternError::Whole {
                        fault: "has too many optional steps in a row; a few hundred is the limit",
                    });
                }
                let is_adjacent = |&negation: &usize| nfa.elements[negation].follow == Follow::NotNext;
                nfa.minds_neighbours |= index != ROOT
                    && (matches!(way.goal, Goal::Take(_, Follow::Next))
                        || way.negations.iter().any(is_adjacent));
                if way.goal == Goal::CompleteAtDeadline && way.within.or(nfa.policy.within).is_none() {
                    let unbounded = way
                        .negations
                        .iter()
                        .rfind(|&&at| !is_adjacent(&at) && nfa.elements[at].within.is_none());
                    let fault = "a `not_followed_by` at the end needs a `within`, its own or the pattern's";
                    return Err(PatternError::Step {
                        step: names[*unbounded.unwrap_or(&index)].clone(),
                        fault,
                    });
                }
            }
            let negated = nfa
                .later_siblings(index)
                .iter()
                .copied()
                .take_while(|&next| nfa.elements[next].is_negation());
            nfa.elements[index].vetoes =
                negated.filter(|&next| nfa.elements[next].follow == Follow::NotFollowedBy).collect();
            nfa.elements[index].ways = ways;
        }
        Ok(nfa)
    }

    #[cold]
    pub(crate) fn too_many_ways(&self) -> PatternError {
        PatternError::TooManyWays { pattern: self.outline.clone() }
    }

    /// The rounds after going `way` from `step`, unless `rounds` are too few or too many for that.
    pub(crate) fn rounds_after(&self, step: usize, way: &Way, rounds: &[u32]) -> Option<Rounds> {
        let path = &self.elements[step].path;
        if path
            .iter()
            .zip(rounds)
            .skip(way.stays_in + 1)
            .any(|(&left, &round)| round < self.elements[left].min)
        {
            return None;
        }
        let Goal::Take(target, _) = way.goal else { return Some(Rounds::new()) };
        let mut after = Rounds::from_slice(&rounds[..=way.stays_in]);
        if way.again {
            let (repeated, round) = (&self.elements[path[way.stays_in]], &mut after[way.stays_in]);
            // Without an upper bound, rounds past `min` are all alike.
            *round = match repeated.max {
                Some(max) => Some(*round).filter(|&round| round < max)? + 1,
                None => round.saturating_add(1).min(repeated.min),
            };
        }
        after.resize(self.elements[target].path.len(), 1);
        Some(after)
    }

    /// Whether `event` can fit no step and end none, whatever has been taken.
    pub(crate) fn is_inert(&self, event: &T) -> bool {
        let rules_out = |condition: &Condition<T, S>| condition.rules_out(event);
        self.elements.iter().all(|one| {
            (one.is_group() || one.conditions.iter().any(rules_out)) && one.until.iter().all(rules_out)
        })
    }

    fn later_siblings(&self, index: usize) -> &[usize] {
        let [.., parent, _] = self.elements[index].path[..] else { return &[] };
        let siblings = &self.elements[parent].children;
        &siblings[siblings.partition_point(|&sibling| sibling <= index)..]
    }

    fn ways_from(&self, step: usize) -> Vec<Way> {
        let yields_to = Vec::from_iter(Some(step).filter(|_| self.elements[step].greedy));
        let mut way = Way {
            goal: Goal::Complete,
            stays_in: 0,
            again: false,
            negations: Vec::new(),
            yields_to: Vec::new(),
            within: None,
        };
        let mut ways = Vec::new();
        if step == ROOT {
            self.enter(ROOT, Follow::FollowedBy, &mut way, &mut ways);
            return ways;
        }
        for (depth, &left) in self.elements[step].path.iter().enumerate().skip(1).rev() {
            if self.elements[left].max != Some(1) {
                self.enter(
                    left,
                    self.elements[left].repeat,
                    &mut Way { stays_in: depth, again: true, ..way.clone() },
                    &mut ways,
                );
            }
            way.yields_to.extend(yields_to.iter().filter(|_| left == step));
            way.stays_in = depth - 1;
            if !self
                .later_siblings(left)
                .iter()
                .all(|&next| self.enter(next, self.elements[next].follow, &mut way, &mut ways))
            {
                return ways;
            }
        }
        ways.push(self.completing(way));
        ways
    }

    /// Adds the ways into an element, and says whether `way` can also go past it.
    fn enter(&self, index: usize, follow: Follow, way: &mut Way, ways: &mut Vec<Way>) -> bool {
        let element = &self.elements[index];
        if element.is_negation() {
            way.negations.push(index);
            return true;
        }
        if let [first, rest @ ..] = &element.children[..] {
            let mut inside = way.clone();
            let may_be_empty = self.enter(*first, follow, &mut inside, ways)
                && rest.iter().all(|&next| self.enter(next, self.elements[next].follow, &mut inside, ways));
            way.yields_to = inside.yields_to;
            return may_be_empty || element.optional;
        }
        ways.push(Way { goal: Goal::Take(index, follow), within: element.within, ..way.clone() });
        way.yields_to.extend(element.greedy.then_some(index));
        element.optional
    }

    fn completing(&self, way: Way) -> Way {
        let negations = || way.negations.iter().map(|&negation| &self.elements[negation]);
        let lasting = || negations().filter(|negation| negation.follow == Follow::NotFollowedBy);
        let last = self.elements.len() - 1;
        let (goal, within) = if lasting().next().is_some() {
            (
                Goal::CompleteAtDeadline,
                lasting().try_fold(Span::ZERO, |longest, one| Some(longest.max(one.within?))),
            )
        } else if !way.negations.is_empty() {
            (Goal::CompleteOnNextEvent, negations().filter_map(|negation| negation.within).min())
        } else if way.yields_to.contains(&last) {
            (Goal::CompleteWhenSated(last), None)
        } else {
            (Goal::Complete, None)
        };
        Way { goal, within, ..way }
    }
}

fn flatten<T, S>(
    step: Step<T, S>,
    mut path: Vec<usize>,
    elements: &mut Vec<Element<T, S>>,
    names: &mut Vec<String>,
) -> usize {
    let index = elements.len();
    let (min, max) = step.times.unwrap_or((1, Some(1)));
    // Rounds that take nothing make up any number that is missing.
    let min =
        if step.group.as_ref().is_some_and(|steps| steps.iter().all(may_take_nothing)) { 1 } else { min };
    let repeat = match step.repeat.unwrap_or(Repeat::Relaxed) {
        Repeat::Consecutive => Follow::Next,
        Repeat::Relaxed => Follow::FollowedBy,
        Repeat::Any => Follow::FollowedByAny,
    };
    let Step { name, group, conditions, until, follow, optional, greedy, within, .. } = step;
    let follow = follow.unwrap_or(Follow::FollowedBy);
    path.push(index);
    names.push(name);
    let (ways, vetoes, children) = Default::default();
    elements.push(Element {
        conditions,
        until,
        follow,
        within,
        greedy,
        path: path.clone(),
        ways,
        vetoes,
        repeat,
        min,
        max,
        optional,
        children,
    });
    elements[index].children =
        group.into_iter().flatten().map(|inner| flatten(inner, path.clone(), elements, names)).collect();
    index
}

fn may_take_nothing<T, S>(step: &Step<T, S>) -> bool {
    step.optional
        || step.is_negation()
        || step.group.as_ref().is_some_and(|steps| steps.iter().all(may_take_nothing))
}

fn outline<T, S>(steps: &[Step<T, S>]) -> String {
    let one = |step: &Step<T, S>| {
        let follow = match step.follow.unwrap_or(Follow::FollowedBy) {
            Follow::FollowedBy => "",
            Follow::Next => "next ",
            Follow::FollowedByAny => "any ",
            Follow::NotNext => "not next ",
            Follow::NotFollowedBy => "not ",
        };
        let mut text = follow.to_owned()
            + &step.group.as_ref().map_or(step.name.clone(), |inner| format!("({})", outline(inner)));
        text.extend(
            step.times
                .map(|(min, max)| format!("{{{min},{}}}", max.map_or(String::new(), |max| max.to_string()))),
        );
        let marks = [
            (step.optional, "?"),
            (step.greedy, " greedy"),
            (step.repeat == Some(Repeat::Consecutive), " consecutive"),
            (step.repeat == Some(Repeat::Any), " repeat any"),
        ];
        text.extend(marks.into_iter().filter_map(|(set, mark)| set.then_some(mark)));
        text.extend(step.within.map(|within| format!(" within {within}")));
        text
    };
    steps.iter().map(one).collect::<Vec<_>>().join(", ")
}
