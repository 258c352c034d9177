//! Moves each condition as near to the sources as it can go. On the way, conditions become the keys of joins and the sizes of
//! Top-Ns.

use flow_core::Value;
use flow_expr::engine::{Expr, Op};
use flow_operators::JoinKind;

use crate::logical::{
    Aggregate, Columns, Id, Join, JoinKey, Operation, Rank, Rel, Shape, Term, Windowing, equated, reads,
};

/// Makes `rel` give only the rows for which all `conditions` hold. They keep their order, since one may guard the next.
pub(super) fn push_down(rel: &mut Rel, conditions: Vec<Term>, columns: &mut Columns) {
    if let Operation::Filter(own) = &mut rel.operation {
        let all = own.drain(..).flat_map(Term::conjuncts).chain(conditions).collect();
        rel.pop();
        return push_down(rel, all, columns);
    }
    let (mut staying, mut below) = (Vec::new(), vec![Vec::new(); rel.inputs.len()]);
    for condition in conditions {
        let is_taken = !condition.expr.is_volatile() && take(rel, &condition, &mut below);
        staying.extend((!is_taken).then_some(condition));
    }
    if let Operation::Join(join) = &mut rel.operation {
        divide_conditions(join, &rel.inputs[0], &mut below);
    }
    rel.inputs.iter_mut().zip(below).for_each(|(input, conditions)| push_down(input, conditions, columns));
    match &mut rel.operation {
        Operation::Join(join) => find_keys(join, &mut rel.inputs, columns),
        Operation::Aggregate(aggregate) if aggregate.windows.is_none() => {
            absorb_windows(aggregate, &mut rel.inputs[0])
        }
        _ => {}
    }
    rel.push(Operation::Filter(staying));
}

/// Says whether the operation or its inputs see to `condition`.
fn take(rel: &mut Rel, condition: &Term, below: &mut [Vec<Term>]) -> bool {
    let read = reads(&condition.expr);
    let is_within = |ids: &[Id]| read.iter().all(|id| ids.contains(id));
    let passes = match &mut rel.operation {
        Operation::Extend(added) => {
            let value = |id| {
                added
                    .iter()
                    .find(|(own, _)| *own == id)
                    .map_or(Expr::column(id), |(_, term)| term.expr.clone())
            };
            let is_plain = read.iter().all(|&id| !matches!(value(id), Expr::Apply(..)));
            below[0].extend(is_plain.then(|| condition.with(condition.expr.with_slots(|_, id| value(id)))));
            return is_plain;
        }
        Operation::Union(all) => {
            for (position, below) in below.iter_mut().enumerate() {
                let part =
                    |id| all.iter().find(|(own, _)| *own == id).map_or(id, |(_, parts)| parts[position]);
                below.push(condition.with(condition.expr.with_slots(|_, id| Expr::column(part(id)))));
            }
            return true;
        }
        Operation::Join(join) => return take_in_join(join, &rel.inputs[0], condition, below),
        Operation::Rank(rank) if rank.is_limit => false,
        Operation::Rank(rank) => {
            if narrow(rank, &condition.expr) {
                return true;
            }
            is_within(&rank.partition)
        }
        Operation::Aggregate(Aggregate { keys: ids, .. })
        | Operation::Over(crate::logical::Over { partition: ids, .. })
        | Operation::Windows(Windowing { shape: Shape::Session { partition: ids, .. }, .. }) => {
            is_within(ids)
        }
        operation @ (Operation::Windows(_) | Operation::Unnest { .. }) => {
            !read.iter().any(|&id| operation.adds(id))
        }
        _ => false,
    };
    if passes {
        below[0].push(condition.clone());
    }
    passes
}

/// Says whether `condition` is no more than a bound on the rank.
fn narrow(rank: &mut Rank, condition: &Expr) -> bool {
    let is_rank = |expr: &Expr| *expr == Expr::column(rank.column);
    let number = |expr: &Expr| {
        if let Expr::Literal(Value::Int64(number)) = expr { Some((*number).max(0) as u64) } else { None }
    };
    let compared = |[less, equal, greater]: [bool; 3], number: u64| {
        let skipped = if less { 0 } else { number.saturating_sub(equal.into()) };
        (equal || less != greater)
            .then_some((skipped, (!greater).then(|| number.saturating_sub((!equal).into()))))
    };
    let range = match condition {
        Expr::Apply(Op::Between, of) if is_rank(&of[0]) => {
            number(&of[1]).zip(number(&of[2])).map(|(first, last)| (first.saturating_sub(1), Some(last)))
        }
        Expr::Apply(Op::Compare(holds), of) if is_rank(&of[0]) => {
            number(&of[1]).and_then(|number| compared(*holds, number))
        }
        Expr::Apply(Op::Compare([less, equal, greater]), of) if is_rank(&of[1]) => {
            number(&of[0]).and_then(|number| compared([*greater, *equal, *less], number))
        }
        _ => None,
    };
    let Some((skipped, last)) = range else { return false };
    rank.skipped = rank.skipped.max(skipped);
    rank.last = rank.last.into_iter().chain(last).min();
    true
}

fn take_in_join(join: &mut Join, left: &Rel, condition: &Term, below: &mut [Vec<Term>]) -> bool {
    use JoinKind::*;
    // A row that has nulls for one side would not pass, so the join need not make such rows.
    let [needs_left, needs_right] =
        [true, false].map(|side| condition.expr.rejects_nulls(&|id| left.has(id) == side));
    join.kind = match join.kind {
        Full if needs_left && needs_right => Inner,
        Full if needs_left => Left,
        Full if needs_right => Right,
        Left if needs_right => Inner,
        Right if needs_left => Inner,
        same => same,
    };
    let read = reads(&condition.expr);
    match join.kind {
        Inner => join.conditions.push(condition.clone()),
        Left | Semi | Anti if read.iter().all(|&id| left.has(id)) => below[0].push(condition.clone()),
        Right if !read.iter().any(|&id| left.has(id)) => below[1].push(condition.clone()),
        _ => return false,
    }
    true
}

/// A condition on one input goes there, unless that input's rows come out even with no partner. Nor may the versions of a table be
/// filtered, or an older one would take the place of one that is left out.
fn divide_conditions(join: &mut Join, left: &Rel, below: &mut [Vec<Term>]) {
    let may_filter = [
        !join.kind.keeps_left() || join.kind == JoinKind::Semi,
        !join.kind.keeps_right() && join.as_of.is_none(),
    ];
    for condition in std::mem::take(&mut join.conditions).into_iter().flat_map(Term::conjuncts) {
        let read = reads(&condition.expr);
        let is_of = |side: &usize| may_filter[*side] && read.iter().all(|&id| left.has(id) == (*side == 0));
        match (0..2).find(is_of).filter(|_| !condition.expr.is_volatile()) {
            Some(side) => below[side].push(condition),
            None => join.conditions.push(condition),
        }
    }
}

fn find_keys(join: &mut Join, inputs: &mut [Rel], columns: &mut Columns) {
    for condition in std::mem::take(&mut join.conditions) {
        match equated(&condition.expr, &|id| inputs[0].has(id)) {
            Some((op, sides)) => {
                let ids =
                    [0, 1].map(|side| inputs[side].column_for(condition.with(sides[side].clone()), columns));
                join.keys.push(JoinKey { columns: ids, is_strict: *op != Op::Same });
            }
            None => join.conditions.push(condition),
        }
    }
}

/// An aggregate by the bounds of a window function makes those windows itself, so that a row is not copied for each that it is in.
/// As in Flink, a condition in between then holds before sessions are formed.
fn absorb_windows(aggregate: &mut Aggregate, input: &mut Rel) {
    let mut read: Vec<Id> = aggregate.measures.iter().flat_map(|measure| measure.reads()).collect();
    let mut below = input;
    while matches!(below.operation, Operation::Filter(_) | Operation::Extend(_) | Operation::Unnest { .. }) {
        read.extend(below.operation.reads());
        below = &mut below.inputs[0];
    }
    let Operation::Windows(windows) = &below.operation else { return };
    let others: Vec<Id> = aggregate.keys.iter().copied().filter(|id| !windows.bounds.contains(id)).collect();
    let has_same_keys = match &windows.shape {
        Shape::Session { partition, .. } => {
            partition.iter().all(|id| others.contains(id)) && others.iter().all(|id| partition.contains(id))
        }
        Shape::Grid { .. } => true,
    };
    if has_same_keys
        && windows.bounds[..2].iter().all(|id| aggregate.keys.contains(id))
        && !read.iter().any(|id| windows.bounds.contains(id))
    {
        (aggregate.keys, aggregate.windows) = (others, Some(windows.clone()));
        below.pop();
    }
}
