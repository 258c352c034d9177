//! Chooses the operators for the queries, and adds them to a plan.
//!
//! Checkpoints find a step by its name and compare its settings. Both are made of what the step does, and not of where it stands in
//! the script, so that editing one query leaves the state of the others alone.

mod aggregate;
mod join;
mod lookup;
mod names;
mod ordered;
mod pattern;
mod rows;
mod sink;
mod source;
mod window;

use std::collections::BTreeMap;

use flow_core::{Fallible, Span};
use flow_expr::engine::Binder;
use flow_options::engine::Place;
use flow_plan::engine::{Node, Note, Operator, Plan, Relation, Relational, RelationalKind, Site};
use rows::{Field, Role, Rows};

use crate::connectors::Surroundings;
use crate::error::unsupported;
use crate::logical::{Columns, Id, Logical, Operation, Rel, Shared, Sharing};

/// It rises if a later planner would give a query other steps or other layouts of rows. Each step stores it, and a later planner must
/// then plan as the stored one did.
const PLAN_VERSION: &str = "1";

struct Builder<'a> {
    plan: &'a mut Plan,
    surroundings: &'a Surroundings<'a>,
    binder: Binder,
    columns: &'a mut Columns,
    shared: &'a [Shared],
    /// The rows of those that have been built.
    built: BTreeMap<usize, Rows>,
    /// What new steps are named after.
    owner: String,
    /// The text of the statement that is being built, if others have the same owner.
    statement: String,
    names: names::Names,
    /// By node, how many lead up to it.
    depths: BTreeMap<usize, usize>,
}

/// Gives the rows of each output that has no table.
pub(crate) fn build(
    logical: Logical,
    plan: &mut Plan,
    surroundings: &Surroundings<'_>,
    binder: Binder,
) -> Fallible<Vec<Relation>> {
    let Logical { mut columns, shared, outputs, .. } = logical;
    plan.has_mini_batches &= outputs.iter().all(|output| output.config.has_mini_batches);
    let mut build = |plan: &mut Plan, names| {
        let mut builder = Builder {
            plan,
            surroundings,
            binder: binder.clone(),
            columns: &mut columns,
            shared: &shared,
            built: BTreeMap::new(),
            owner: String::new(),
            statement: String::new(),
            names,
            depths: BTreeMap::new(),
        };
        builder.outputs(&outputs).map(|results| (results, builder.names))
    };
    // Only a whole plan shows which steps would have one name.
    let (_, names) = plan.try_out(|plan| build(plan, names::Names::default()))?;
    Ok(build(plan, names.next_round())?.0)
}

/// A step that keeps state.
struct Stateful {
    step: String,
    at: Place,
    keys: Vec<Vec<Id>>,
    kind: RelationalKind,
    ttl: Option<Span>,
    /// Beside those that every such step has.
    settings: Vec<(&'static str, String)>,
    note: Note,
}

impl Builder<'_> {
    fn rows(&mut self, rel: &Rel) -> Fallible<Rows> {
        let mut inputs = Vec::new();
        for input in &rel.inputs {
            if let (Operation::Join(join), [left]) = (&rel.operation, &inputs[..])
                && let Some(as_of) = &join.as_of
                && Rows::field(left, as_of.time).is_ok_and(|time| time.role == Role::ProcessingTime)
                && let Some(table) = lookup::Table::of(input, self.shared)
                && crate::connectors::can_be_looked_up(&table.scan().table, self.surroundings)?
            {
                return self
                    .lookup_join(inputs.remove(0), &table, join, as_of, rel)
                    .map_err(|fault| rel.at.fault(fault).into());
            }
            inputs.push(self.rows(input)?);
        }
        let at = rel.at;
        let rows = match &rel.operation {
            Operation::Scan(scan) => self.scan(scan, &rel.needed),
            Operation::Given { rows, name, columns, time } => {
                self.given(rows, name, columns, rel.needed.contains(time).then_some(*time), at)
            }
            Operation::Shared { index, columns, .. } => self.shared(*index, columns),
            Operation::Values { columns, rows } => self.values(columns, rows, at),
            Operation::Filter(conditions) => self.filter(inputs.remove(0), conditions, at),
            Operation::Extend(added) => self.extend(inputs.remove(0), added, at),
            Operation::Union(columns) => self.union(inputs, columns, at),
            Operation::Unnest { list, item } => self.unnest(inputs.remove(0), *list, *item, at),
            Operation::Join(join) => self.join([inputs.remove(0), inputs.remove(0)], join, rel),
            Operation::Aggregate(aggregate) => self.aggregate(inputs.remove(0), aggregate, at),
            Operation::Windows(windows) => self.windows(inputs.remove(0), windows, at),
            Operation::Rank(rank) => self.rank(inputs.remove(0), rank, rel),
            Operation::Over(over) => self.over(inputs.remove(0), over, rel),
            Operation::Pattern(pattern) => self.pattern(inputs.remove(0), pattern, at),
        };
        let mut rows = rows.map_err(|fault| at.fault(fault))?;
        rows.fields.retain(|field| rel.needed.contains(&field.id));
        Ok(rows)
    }

    fn shared(&mut self, index: usize, columns: &[(Id, Id)]) -> Fallible<Rows> {
        if !self.built.contains_key(&index) {
            let Shared { name, sharing, query, readers } = &self.shared[index];
            let reader =
                (std::mem::replace(&mut self.owner, name.clone()), std::mem::take(&mut self.statement));
            let mut rows = self.rows(&query.rel)?;
            if *readers > 1 && *sharing != Sharing::Table && rows.has_work_left() {
                let step = self.name("select");
                rows = self.materialize(rows, &step, query.rel.at)?;
            }
            (self.owner, self.statement) = reader;
            self.built.insert(index, rows);
        }
        let rows = &self.built[&index];
        let fields = columns
            .iter()
            .map(|&(inner, id)| Ok(Field { id, ..rows.field(inner)?.clone() }))
            .collect::<Fallible<_>>()?;
        Ok(Rows { fields, ..rows.clone() })
    }

    fn add(
        &mut self,
        step: &str,
        at: Place,
        inputs: Vec<Relation>,
        operator: Operator,
        schema: flow_core::Schema,
    ) -> Fallible<Relation> {
        let depth = 1 + inputs.iter().filter_map(|input| self.depths.get(&input.node)).max().unwrap_or(&0);
        crate::limits::CHAIN.check(depth, at)?;
        let kind = if matches!(operator, Operator::Source(_) | Operator::Sink(_)) { "table" } else { "step" };
        let rows = self.plan.add(Node {
            site: Site { kind, step: step.to_owned(), place: at },
            inputs,
            operator,
            schema,
        });
        self.depths.insert(rows.node, depth);
        Ok(rows)
    }

    /// Lays the rows out for a step that keeps them or their sums. Their order goes by meaning, so that rearranging a select list
    /// changes nothing.
    fn for_state(&mut self, mut rows: Rows, step: &str, at: Place) -> Fallible<Rows> {
        if let Some(field) = rows.fields.iter().find(|field| field.is_unrepeatable) {
            let what = format!(
                "storing `{}`, which has a new value each time that its row is updated or taken back,",
                self.columns.name(field.id)
            );
            return Err(unsupported(
                at,
                what,
                "compute it before the first step that updates, or after the last",
            ));
        }
        rows.fields.sort_by(|one, other| one.meaning.cmp(&other.meaning));
        self.materialize(rows, step, at)
    }

    /// Adds a step whose `inputs` come from `for_state`, and whose rows have `fields`.
    fn stateful(
        &mut self,
        inputs: &[Rows],
        spec: Stateful,
        fields: Vec<Field>,
        is_updating: bool,
    ) -> Fallible<Rows> {
        let Stateful { step, at, keys, kind, ttl, mut settings, mut note } = spec;
        let each = |part: &dyn Fn(usize, &Rows) -> String| {
            inputs.iter().enumerate().map(|(side, rows)| part(side, rows)).collect::<Vec<_>>().join(" and ")
        };
        settings.extend([
            ("plan", PLAN_VERSION.to_owned()),
            ("key", each(&|side, rows| rows.meanings(&keys[side]))),
            // Rows that an earlier step gave are taken back only by that step.
            (
                "changes from",
                each(&|_, rows| if rows.is_updating() { rows.made_by.clone() } else { "none".to_owned() }),
            ),
        ]);
        if !matches!(kind, RelationalKind::Aggregate(_)) {
            let column = |field: &Field| format!("{}: {}", field.meaning, self.columns.kind(field.id));
            settings.push((
                "columns",
                each(&|_, rows| {
                    format!("({})", rows.fields.iter().map(column).collect::<Vec<_>>().join(", "))
                }),
            ));
        }
        if let Some(ttl) = ttl
            && note.grows_with.take().is_some()
        {
            note.text += &format!(", for {ttl}");
        }
        let keys = inputs
            .iter()
            .zip(&keys)
            .map(|(rows, key)| key.iter().map(|&id| rows.position(id)).collect())
            .collect::<Fallible<_>>()?;
        let operator = Operator::Relational(Box::new(Relational { keys, settings, ttl, kind }));
        let relations = inputs.iter().map(|rows| rows.relation.clone()).collect();
        let relation = self.add(&step, at, relations, operator, self.schema(&fields, is_updating)?)?;
        self.plan.note(&relation, note);
        Ok(Rows::after(inputs, relation, fields, step))
    }

    /// Such as ` by card, day`.
    fn by(&self, ids: &[Id]) -> String {
        if ids.is_empty() {
            String::new()
        } else {
            format!(" by {}", ids.iter().map(|&id| self.columns.name(id)).collect::<Vec<_>>().join(", "))
        }
    }
}

fn without_roles(fields: &[Field]) -> Vec<Field> {
    fields.iter().map(|field| Field { role: Role::Plain, ..field.clone() }).collect()
}
