//! Makes the queries cheaper, and leaves their results as they are.

mod filters;
mod prune;

use std::collections::BTreeSet;

use flow_expr::engine::Expr;

use crate::logical::{Logical, Operation, Rel, Shared, Sharing, Term};

pub(crate) fn rewrite(logical: &mut Logical) {
    let Logical { columns, shared, outputs, .. } = logical;
    outputs.iter().for_each(|output| count_readers(&output.query.rel, shared));
    for index in (0..shared.len()).rev() {
        if let (earlier, [one, ..]) = shared.split_at_mut(index)
            && one.readers > 0
        {
            count_readers(&one.query.rel, earlier);
        }
    }
    let mut needed = vec![BTreeSet::new(); shared.len()];
    let mut improve =
        |rel: &mut Rel, own: BTreeSet<_>, earlier: &mut [Shared], needed: &mut [BTreeSet<_>]| {
            inline(rel, earlier);
            filters::push_down(rel, Vec::new(), columns);
            prune::prune(rel, own, needed);
        };
    for output in outputs {
        let own = output.query.ids().into_iter().collect();
        improve(&mut output.query.rel, own, shared, &mut needed);
    }
    for index in (0..shared.len()).rev() {
        if let (earlier, [one, ..]) = shared.split_at_mut(index)
            && one.readers > 0
        {
            // What a view stores must not depend on its readers, or editing one of them would cost the others their state.
            let keeps_all = one.sharing == Sharing::View && one.query.rel.any(&mut may_keep_state);
            let own = if keeps_all {
                one.query.ids().into_iter().collect()
            } else {
                std::mem::take(&mut needed[index])
            };
            improve(&mut one.query.rel, own, earlier, &mut needed);
        }
    }
}

fn may_keep_state(operation: &Operation) -> bool {
    use Operation::*;
    matches!(
        operation,
        Join(_) | Aggregate(_) | Windows(_) | Rank(_) | Over(_) | Pattern(_) | Shared { is_with: true, .. }
    )
}

fn count_readers(rel: &Rel, shared: &mut [Shared]) {
    if let Operation::Shared { index, .. } = rel.operation {
        shared[index].readers += 1;
    }
    rel.inputs.iter().for_each(|input| count_readers(input, shared));
}

/// Moves each `WITH` query that has one reader into that reader, so that conditions can reach it.
fn inline(rel: &mut Rel, shared: &mut [Shared]) {
    if let Operation::Shared { index, columns, is_with: true } = &rel.operation
        && shared[*index].readers == 1
    {
        let aliases =
            columns.iter().map(|&(inner, own)| (own, Term::at(Expr::column(inner), "", rel.at))).collect();
        let only = &mut shared[*index];
        only.readers = 0;
        *rel = std::mem::replace(&mut only.query.rel, Rel::unit(rel.at));
        rel.push(Operation::Extend(aliases));
    }
    rel.inputs.iter_mut().for_each(|input| inline(input, shared));
}
