//! Works out which columns each operation must give, and drops the work for all others.

use std::collections::BTreeSet;

use crate::logical::{Id, Operation, Rel};

/// It adds to `of_shared` what it needs of each shared query.
pub(super) fn prune(rel: &mut Rel, needed: BTreeSet<Id>, of_shared: &mut [BTreeSet<Id>]) {
    let mut passes_on = true;
    match &mut rel.operation {
        Operation::Shared { index, columns, .. } => {
            columns.retain(|(_, own)| needed.contains(own));
            of_shared[*index].extend(columns.iter().map(|(inner, _)| inner));
        }
        Operation::Extend(columns) => columns.retain(|(id, _)| needed.contains(id)),
        Operation::Over(over) => over.measures.retain(|measure| needed.contains(&measure.column)),
        Operation::Union(columns) => {
            columns.retain(|(id, _)| needed.contains(id));
            passes_on = false;
        }
        Operation::Aggregate(aggregate) => {
            aggregate.measures.retain(|measure| needed.contains(&measure.column));
            passes_on = false;
        }
        Operation::Pattern(_) => passes_on = false,
        _ => {}
    }
    let wanted: BTreeSet<Id> =
        needed.iter().copied().filter(|_| passes_on).chain(rel.operation.reads()).collect();
    let is_alone = rel.inputs.len() == 1;
    for (position, input) in rel.inputs.iter_mut().enumerate() {
        let own = match &rel.operation {
            Operation::Union(columns) => columns.iter().map(|(_, parts)| parts[position]).collect(),
            Operation::Aggregate(_) | Operation::Pattern(_) => wanted.clone(),
            operation => wanted
                .iter()
                .copied()
                .filter(|&id| if is_alone { !operation.adds(id) } else { input.has(id) })
                .collect(),
        };
        prune(input, own, of_shared);
    }
    rel.needed = needed;
}
