//! Joins. The conditions on time decide how long rows must be kept.

use flow_core::{Fallible, Span, TimeDomain};
use flow_expr::engine::{Expr, Op};
use flow_operators::JoinKind;
use flow_options::engine::Place;
use flow_plan::engine::{JoinPlan, JoinTiming, Note, RelationalKind};
use flow_relational::Input;

use super::{Builder, Field, Role, Rows, Stateful};
use crate::error::{invalid, unsupported};
use crate::logical::{AsOf, Id, Join, JoinKey, Rel, Term, reads};

/// A join while it is being decided.
struct Joining {
    sides: [Rows; 2],
    kind: JoinKind,
    keys: Vec<JoinKey>,
    conditions: Vec<Term>,
}

/// How much later than a time attribute of the left row one of the right row may be.
#[derive(Clone, Copy)]
struct Interval {
    times: [Id; 2],
    least: Option<Span>,
    most: Option<Span>,
}

impl Joining {
    fn side_of(&self, id: Id) -> usize {
        usize::from(self.sides[0].field(id).is_err())
    }

    fn role(&self, id: Id) -> Role {
        self.sides[self.side_of(id)].field(id).map_or(Role::Plain, |field| field.role.clone())
    }

    fn key(&self, side: usize) -> Vec<Id> {
        self.keys.iter().map(|key| key.columns[side]).collect()
    }

    fn only_adds(&self) -> bool {
        !self.sides.iter().any(Rows::is_updating)
    }

    /// Whether both sides are windowed alike, and partners must have the same window.
    fn is_by_window(&self) -> bool {
        let alike: Vec<_> = self
            .keys
            .iter()
            .filter(|key| self.role(key.columns[0]) == self.role(key.columns[1]))
            .map(|key| key.columns[0])
            .collect();
        self.only_adds() && self.sides[0].window_in(&alike).is_some()
    }

    /// What `condition` says of two time attributes, if it says nothing else.
    fn interval_of(&self, condition: &Expr) -> Option<Interval> {
        let (holds, of) = match condition {
            Expr::Apply(Op::Compare(holds), of) if *holds != [true, false, true] => (*holds, of),
            _ => return None,
        };
        let ((first, first_shift), (second, second_shift)) =
            (of[0].as_shifted_slot()?, of[1].as_shifted_slot()?);
        let are_times = matches!(
            (self.role(first), self.role(second)),
            (Role::EventTime(_), Role::EventTime(_)) | (Role::ProcessingTime, Role::ProcessingTime)
        );
        // This is the bound on `first` minus `second`.
        let (bound, [less, equal, greater]) =
            (second_shift.as_millis().checked_sub(first_shift.as_millis())?, holds);
        let least = (!less).then(|| Span::millis(bound.saturating_add((!equal).into())));
        let most = (!greater).then(|| Span::millis(bound.saturating_sub((!equal).into())));
        match (self.side_of(first), self.side_of(second)) {
            (1, 0) if are_times => Some(Interval { times: [second, first], least, most }),
            (0, 1) if are_times => Some(Interval {
                times: [first, second],
                least: most.map(|most| -most),
                most: least.map(|least| -least),
            }),
            _ => None,
        }
    }

    /// Two time attributes with the least and the most that the right one may be later, if the conditions bound both.
    fn interval(&self) -> Option<([Id; 2], Span, Span)> {
        let of_keys = self.keys.iter().map(|key| Op::EQUAL.of(key.columns.map(Expr::column)));
        let all: Vec<_> = of_keys
            .chain(self.conditions.iter().map(|term| term.expr.clone()))
            .filter_map(|expr| self.interval_of(&expr))
            .collect();
        all.iter().filter(|_| self.only_adds() && self.kind.gives_pairs()).find_map(
            |Interval { times, .. }| {
                let same = || all.iter().filter(|other| other.times == *times);
                let (least, most) =
                    (same().filter_map(|one| one.least).max()?, same().filter_map(|one| one.most).min()?);
                (least <= most).then_some((*times, least, most))
            },
        )
    }
}

/// `BETWEEN` as two comparisons, each of which may bound a time.
fn comparisons(condition: &Term) -> Vec<Term> {
    match &condition.expr {
        Expr::Apply(Op::Between, of) if of[0].as_shifted_slot().is_some() => {
            let compare =
                |holds, bound: &Expr| condition.with(Op::Compare(holds).of([of[0].clone(), bound.clone()]));
            vec![compare([false, true, true], &of[1]), compare([true, true, false], &of[2])]
        }
        _ => vec![condition.clone()],
    }
}

impl Builder<'_> {
    pub(super) fn join(&mut self, sides: [Rows; 2], join: &Join, rel: &Rel) -> Fallible<Rows> {
        let mut joining = Joining {
            sides,
            kind: join.kind,
            keys: join.keys.clone(),
            conditions: join.conditions.iter().flat_map(comparisons).collect(),
        };
        let regular = |ttl| JoinTiming::Regular { inputs: Default::default(), ttl };
        let timing = match (&join.as_of, joining.interval()) {
            (Some(as_of), _) => self.temporal(&mut joining, as_of, rel.at)?,
            _ if joining.is_by_window() => JoinTiming::Between(Span::ZERO, Span::ZERO),
            // The wall clock has no watermark. The conditions decide, and a time to live lets go of the rows.
            (_, Some((times, least, most))) if joining.role(times[0]) == Role::ProcessingTime => {
                regular([Some(most.max(-least) + Span::minutes(10)); 2])
            }
            (_, Some((times, least, most))) => {
                let is_other = |condition: &&Term| {
                    joining.interval_of(&condition.expr).is_none_or(|interval| interval.times != times)
                };
                joining.conditions = joining.conditions.iter().filter(is_other).cloned().collect();
                for (rows, time) in joining.sides.iter_mut().zip(times) {
                    *rows = self.timed(rows.clone(), time, "an interval join", rel.at)?.0;
                }
                JoinTiming::Between(least, most)
            }
            _ => regular(join.ttl),
        };
        self.add_join(joining, timing, rel)
    }

    fn temporal(&mut self, joining: &mut Joining, as_of: &AsOf, at: Place) -> Fallible<JoinTiming> {
        let table = format!("`{}`", as_of.table);
        if joining.kind.keeps_right() {
            return Err(unsupported(at, "a right or full temporal join", ""));
        }
        let [left, right] = &mut joining.sides;
        let domain;
        (*left, domain) = self.timed_inserts(left.clone(), as_of.time, "a temporal join", at)?;
        let right_key: Vec<_> = joining.keys.iter().map(|key| key.columns[1]).collect();
        let Some(primary_key) = right.primary_key.clone().filter(|key| right.covers(&right_key, key)) else {
            return Err(invalid(
                at,
                table,
                "needs a PRIMARY KEY for a temporal join, and the join's condition must equate each of its columns",
            ));
        };
        if right.is_filtered && right.is_updating() {
            return Err(unsupported(
                at,
                format_args!("a filter on the versions of {table}"),
                "put the condition in the join's ON",
            ));
        }
        // Versions replace each other by the primary key alone, so any other equality is only a condition.
        let mut seen = std::collections::BTreeSet::new();
        for key in joining.keys.extract_if(.., |key| {
            !right
                .position(key.columns[1])
                .is_ok_and(|column| primary_key.contains(&column) && seen.insert(column))
        }) {
            joining.conditions.push(Term::at(
                if key.is_strict { Op::EQUAL } else { Op::Same }.of(key.columns.map(Expr::column)),
                "ON",
                at,
            ));
        }
        right.drop_old_versions();
        if domain == TimeDomain::WallClock {
            self.plan.load_first(&right.relation);
            return Ok(JoinTiming::Current);
        }
        // Flink finds a version by its key alone, so there a null equals a null.
        joining.keys.iter_mut().for_each(|key| key.is_strict = false);
        let is_time =
            |id: &&Id| right.field(**id).is_ok_and(|field| matches!(field.role, Role::EventTime(_)));
        let time = as_of
            .times
            .iter()
            .find(is_time)
            .ok_or_else(|| invalid(at, table, "needs a WATERMARK for a temporal join by event time"))?;
        let is_local = |id| matches!(self.columns.kind(id), flow_core::Type::DateTime(_));
        if is_local(*time) != is_local(as_of.time) {
            return Err(invalid(
                at,
                "the two times of a temporal join",
                "must both be TIMESTAMP, or both TIMESTAMP_LTZ",
            ));
        }
        *right = self.timed(right.clone(), *time, "a temporal join", at)?.0;
        Ok(JoinTiming::AsOf)
    }

    fn add_join(&mut self, mut joining: Joining, mut timing: JoinTiming, rel: &Rel) -> Fallible<Rows> {
        let (kind, at, is_by_window) = (joining.kind, rel.at, joining.is_by_window());
        let order = joining.sides[0].in_order(&joining.key(0));
        joining.keys.sort_by_key(|key| order.iter().position(|id| *id == key.columns[0]));
        let keys = [0, 1].map(|side| joining.key(side));
        let step = self.name_with_state("join", &keys[0], &joining.sides.each_ref());
        let used: Vec<_> = keys
            .concat()
            .into_iter()
            .chain(joining.conditions.iter().flat_map(|term| reads(&term.expr)))
            .collect();
        for rows in &mut joining.sides {
            rows.fields.retain(|field| rel.needed.contains(&field.id) || used.contains(&field.id));
            *rows = self.for_state(rows.clone(), &step, at)?;
        }
        let sides = &joining.sides;
        let is_unique =
            [0, 1].map(|side| sides[side].unique_keys.iter().any(|key| sides[side].covers(&keys[side], key)));
        let mut is_updating = false;
        if let JoinTiming::Regular { inputs, .. } = &mut timing {
            *inputs = [0, 1].map(|side| {
                if !sides[side].is_updating() {
                    Input::Inserts
                } else if is_unique[side] {
                    Input::Unique
                } else {
                    Input::Changes
                }
            });
            is_updating = !joining.only_adds() || !matches!(kind, JoinKind::Inner | JoinKind::Semi);
        }

        let is_with_itself = !sides[0].sources.is_disjoint(&sides[1].sources);
        let meaning = |id| match joining.side_of(id) {
            1 if is_with_itself => format!("other({})", sides[1].meaning_of(id)),
            side => sides[side].meaning_of(id),
        };
        let origin =
            |id| (joining.side_of(id), sides[joining.side_of(id)].position(id).unwrap_or(usize::MAX));
        let slot = |id| {
            let (row, index) = origin(id);
            Expr::Slot { row, index }
        };
        let field = |&id: &Id| {
            let role = role_after(joining.role(id), joining.side_of(id), kind, timing, is_by_window);
            Field { value: Term::at(slot(id), "", at), ..Field::new(id, meaning(id), role) }
        };
        let fields: Vec<_> = rel.needed.iter().map(field).collect();
        let select = rel.needed.iter().copied().map(origin).collect();
        let conditions = joining
            .conditions
            .iter()
            .map(|term| self.formula(&term.with(term.expr.with_slots(|_, id| slot(id)))))
            .collect();
        let described: Vec<_> =
            joining.conditions.iter().map(|term| term.expr.describe(&|_, id| meaning(id))).collect();
        let strict: Vec<_> = (0..joining.keys.len()).filter(|&part| joining.keys[part].is_strict).collect();
        let settings = vec![
            ("condition", described.join(" AND ")),
            ("kind", format!("{kind:?}, with no nulls at {strict:?}")),
        ];

        // Each row of one side has one result at most if the other side is unique, and its changes stay in order if they have one key.
        let stays_unique = |side: usize| match kind {
            JoinKind::Semi | JoinKind::Anti => side == 0,
            _ => is_unique[1 - side] && ![kind.keeps_right(), kind.keeps_left()][side],
        };
        let kept_key = |side: usize, key: &Vec<usize>| {
            let has_join_key = keys[side]
                .iter()
                .all(|&id| sides[side].position(id).is_ok_and(|column| key.contains(&column)));
            let place = |&column: &usize| {
                fields.iter().position(|field| field.value.expr == Expr::Slot { row: side, index: column })
            };
            key.iter()
                .map(place)
                .collect::<Option<Vec<_>>>()
                .filter(|_| has_join_key && stays_unique(side) && is_updating)
        };
        let unique_keys = (0..2)
            .flat_map(|side| sides[side].unique_keys.iter().filter_map(move |key| kept_key(side, key)))
            .collect();

        let note = self.note_on_join(&joining, timing, is_by_window);
        let ttl = if let JoinTiming::Regular { ttl: [Some(left), Some(right)], .. } = timing {
            Some(left.max(right))
        } else {
            None
        };
        let kind = RelationalKind::Join(JoinPlan { kind, timing, strict, conditions, select });
        let spec = Stateful { step, at, keys: keys.to_vec(), kind, ttl, settings, note };
        Ok(Rows { unique_keys, ..self.stateful(sides, spec, fields, is_updating)? })
    }

    fn note_on_join(&self, joining: &Joining, timing: JoinTiming, is_by_window: bool) -> Note {
        let (how, grows_with) = match timing {
            JoinTiming::Regular { .. } => (String::new(), Some("the rows of both sides")),
            JoinTiming::Between(..) if is_by_window => (" within each window".to_owned(), None),
            JoinTiming::Between(least, most) => {
                (format!(" with the right row from {least} to {most} after the left"), None)
            }
            JoinTiming::AsOf => (
                " with the version at the left row's time".to_owned(),
                Some("a row for each key of the table"),
            ),
            JoinTiming::Current => {
                (" with the table's current row".to_owned(), Some("a row for each key of the table"))
            }
        };
        let further: String = joining
            .conditions
            .iter()
            .map(|term| format!(", if {:.200}", self.columns.words(&term.expr)))
            .collect();
        Note {
            text: format!(
                "{} join{}{how}{further}",
                format!("{:?}", joining.kind).to_lowercase(),
                self.by(&joining.key(0))
            ),
            grows_with,
        }
    }
}

fn role_after(role: Role, side: usize, kind: JoinKind, timing: JoinTiming, is_by_window: bool) -> Role {
    let may_be_null = [kind.keeps_right(), kind.keeps_left() && kind.gives_pairs()][side];
    match (timing, role) {
        (JoinTiming::AsOf | JoinTiming::Current, role) if side == 0 => role,
        (JoinTiming::Between(..), role) if is_by_window && !may_be_null => role,
        // A pair has the time of its later row.
        (JoinTiming::Between(least, most), Role::EventTime(behind)) if !is_by_window => {
            let wait = [most, -least][side].max(Span::ZERO);
            Role::EventTime(Some(Span::millis(wait.as_millis() + behind.unwrap_or_default().as_millis())))
        }
        _ => Role::Plain,
    }
}
