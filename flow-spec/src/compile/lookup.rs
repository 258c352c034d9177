//! `join` with `lookup`.

use flow_connector::engine::Endpoint;
use flow_core::{Span, Type};
use flow_expr::engine::{Expr, Formula, Op};
use flow_operators::LookupCache;
use flow_options::Size;
use flow_plan::engine::{Operator, Relation, Source};
use serde::Deserialize;

use super::Compiler;
use crate::error::{Checked, Fault};
use crate::tree::Cursor;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Cache {
    cache_for: Span,
    max_rows: Option<usize>,
    max_size: Option<Size>,
    missing_keys: Option<bool>,
}

/// None if there is no `lookup`, and else its cache.
pub(super) fn settings(join: Cursor<'_>) -> Checked<Option<Option<LookupCache>>> {
    let Some(lookup) = join.get("lookup") else { return Ok(None) };
    if !lookup.is_map() {
        return Ok(lookup.read::<bool>()?.then_some(None));
    }
    let Cache { cache_for, max_rows, max_size, missing_keys } = lookup.read()?;
    let cache =
        LookupCache::default().expire_after_write(cache_for).missing_keys(missing_keys.unwrap_or(true));
    let cache = max_size.map(|size| size.bytes()).into_iter().fold(cache, LookupCache::max_size);
    Ok(Some(Some(max_rows.into_iter().fold(cache, LookupCache::max_rows))))
}

/// The column of the table that each of `keys` is.
pub(super) fn key_columns(keys: &[Formula], on: Cursor<'_>) -> Checked<Vec<usize>> {
    let is_integer = |kind: &Type| kind.integer_range().is_some() && *kind != Type::UInt64;
    let column = |key: &Formula| match &key.expr {
        Expr::Slot { index, .. } => Some(*index),
        Expr::Apply(Op::Cast(cast), of) if let [Expr::Slot { index, .. }] = of[..] => {
            (is_integer(&cast.from) && is_integer(&cast.to)).then_some(index)
        }
        _ => None,
    };
    let columns: Option<_> = keys.iter().map(column).collect();
    columns.ok_or_else(|| on.expected("equalities that each have a plain column of the table on one side, and a value of its type on the other"))
}

impl Compiler<'_> {
    /// The source that gives `rows`, which is then only asked.
    pub(super) fn table_to_look_up(&mut self, join: Cursor<'_>, rows: &Relation) -> Checked<Endpoint> {
        match &self.plan.nodes()[rows.node].operator {
            Operator::Source(source)
                if let Source { endpoint, unnest: None, computed, .. } = &**source
                    && computed.is_empty()
                    && self.registry.known_connectors().lookups().contains_key(&endpoint.kind) =>
            {
                self.looked_up.push(rows.node);
                Ok(endpoint.clone())
            }
            _ => {
                let rule = "needs as its `right` a source that can be asked by key, such as `postgres`, with no `computed` or `unnest`; for any other, use `table: true`";
                Err(join.fault(Fault::Misplaced { key: "lookup".to_owned(), rule }))
            }
        }
    }
}
