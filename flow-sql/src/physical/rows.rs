//! The rows of a query so far, and the operations that keep no state.
//!
//! Conditions and computed columns are only noted. They become one step of the plan when something needs the rows as they are.

use std::collections::BTreeSet;
use std::sync::Arc;

use flow_core::{Column, Fallible, Schema, Span, TimeDomain};
use flow_expr::engine::{Expr, Formula, Origin, Projection, Secrets};
use flow_format::engine::CHANGE_COLUMN;
use flow_options::engine::Place;
use flow_plan::engine::{Calc, Note, Operator, Relation, Retiming, Unnest, change_column};

use super::Builder;
use crate::error::invalid;
use crate::logical::{Id, Term, reads};

#[derive(Clone, PartialEq)]
pub(super) enum Role {
    Plain,
    /// A time attribute. None if it is the row's event time, and else by how much it may be behind the watermark.
    EventTime(Option<Span>),
    /// One that a window function has used up.
    FormerEventTime,
    ProcessingTime,
    /// The start or the end of the windows that are so described. The row's event time is the last instant of its window.
    WindowStart(String),
    WindowEnd(String),
}

#[derive(Clone)]
pub(super) struct Field {
    pub(super) id: Id,
    /// On the columns of the relation.
    pub(super) value: Term,
    /// How it comes from the sources, in words that checkpoints compare.
    pub(super) meaning: String,
    pub(super) role: Role,
    /// Whether a row that is taken back may have another value here than it had when it was added.
    pub(super) is_unrepeatable: bool,
}

impl Field {
    /// One that a step gives. [`Rows::after`] says where.
    pub(super) fn new(id: Id, meaning: String, role: Role) -> Self {
        // A meaning quotes those of the columns that it is made of, so a chain of views could double it again and again.
        let meaning = match meaning.len() > 300 {
            true => format!("{meaning:.100}... #{:016x}", flow_core::engine::stable_hash(&meaning)),
            false => meaning,
        };
        Self { id, value: Term { expr: Expr::NULL, sql: "".into() }, meaning, role, is_unrepeatable: false }
    }

    fn is_computed(&self) -> bool {
        matches!(self.value.expr, Expr::Apply(..))
    }
}

#[derive(Clone)]
pub(super) struct Rows {
    pub(super) relation: Relation,
    pub(super) conditions: Vec<Term>,
    pub(super) fields: Vec<Field>,
    /// Sets of the relation's columns for which there is never more than one row, and whose changes all come from one worker.
    pub(super) unique_keys: Vec<Vec<usize>>,
    /// What a table says of itself, which nothing has checked.
    pub(super) primary_key: Option<Vec<usize>>,
    /// Whether one half of an update may be missing.
    pub(super) is_filtered: bool,
    /// The last step with state, or else the source.
    pub(super) made_by: String,
    pub(super) sources: BTreeSet<String>,
    /// A hash of the conditions and windows that the rows have passed.
    pub(super) history: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("the planner has lost track of a column, which is a fault of Flow's; try the query in another form")]
struct LostColumn;

impl Rows {
    /// The rows of a new node, whose first columns are `fields`.
    pub(super) fn after(
        inputs: &[Self],
        relation: Relation,
        mut fields: Vec<Field>,
        made_by: String,
    ) -> Self {
        fields.iter_mut().enumerate().for_each(|(position, field)| field.value.expr = Expr::column(position));
        let sources = inputs.iter().flat_map(|input| input.sources.clone()).collect();
        Self {
            relation,
            conditions: Vec::new(),
            fields,
            unique_keys: Vec::new(),
            primary_key: None,
            is_filtered: false,
            made_by,
            sources,
            history: inputs.iter().fold(0, |all, input| all.rotate_left(1) ^ input.history),
        }
    }

    pub(super) fn having_passed(self, what: &str) -> Self {
        Self { history: flow_core::engine::stable_hash(&format!("{} {what}", self.history)), ..self }
    }

    /// Where the relation has the kind of change.
    pub(super) fn change(&self) -> Option<usize> {
        self.relation.schema.index_of(CHANGE_COLUMN)
    }

    pub(super) fn is_updating(&self) -> bool {
        self.change().is_some()
    }

    pub(super) fn has_work_left(&self) -> bool {
        !self.conditions.is_empty() || self.fields.iter().any(Field::is_computed)
    }

    pub(super) fn field(&self, id: Id) -> Fallible<&Field> {
        Ok(self.fields.iter().find(|field| field.id == id).ok_or(LostColumn)?)
    }

    /// Which of the relation's columns it is, if it is one as it stands.
    pub(super) fn position(&self, id: Id) -> Fallible<usize> {
        if let Expr::Slot { index, .. } = self.field(id)?.value.expr {
            Ok(index)
        } else {
            Err(LostColumn.into())
        }
    }

    /// Whether the columns `ids` have all of `key` among them.
    pub(super) fn covers(&self, ids: &[Id], key: &[usize]) -> bool {
        key.iter().all(|column| ids.iter().any(|&id| self.position(id).ok() == Some(*column)))
    }

    /// `expr` on the relation's columns.
    pub(super) fn placed(&self, expr: &Expr) -> Fallible<Expr> {
        reads(expr).into_iter().try_for_each(|id| self.field(id).map(drop))?;
        Ok(expr.with_slots(|row, index| match self.field(index) {
            Ok(field) if row == 0 => field.value.expr.clone(),
            _ => Expr::Slot { row, index },
        }))
    }

    pub(super) fn meaning_of(&self, id: Id) -> String {
        self.field(id).map(|field| field.meaning.clone()).unwrap_or_default()
    }

    pub(super) fn meanings(&self, ids: &[Id]) -> String {
        format!("({})", ids.iter().map(|&id| self.meaning_of(id)).collect::<Vec<_>>().join(", "))
    }

    pub(super) fn in_order(&self, ids: &[Id]) -> Vec<Id> {
        let mut ids = ids.to_vec();
        ids.sort_by_key(|&id| self.meaning_of(id));
        ids
    }

    /// The description of the windows that both bounds are among `ids` of.
    pub(super) fn window_in(&self, ids: &[Id]) -> Option<String> {
        let roles = || ids.iter().filter_map(|&id| self.field(id).ok()).map(|field| &field.role);
        let starts = roles()
            .filter_map(|role| if let Role::WindowStart(windows) = role { Some(windows) } else { None });
        starts
            .into_iter()
            .find(|&windows| roles().any(|role| *role == Role::WindowEnd(windows.clone())))
            .cloned()
    }

    /// Drops the column `id` unless it is `needed`.
    pub(super) fn release(&mut self, id: Id, needed: &BTreeSet<Id>) {
        self.fields.retain(|field| field.id != id || needed.contains(&id));
    }
}

impl Builder<'_> {
    pub(super) fn formula(&self, term: &Term) -> Formula {
        let origin =
            Origin { sql: term.sql.to_string(), step: self.owner.clone(), secrets: Secrets::default() };
        Formula { expr: term.expr.clone(), origin: Arc::new(origin) }
    }

    /// Columns for `fields`. SQL lets names repeat, and a schema does not.
    pub(super) fn schema(&self, fields: &[Field], is_updating: bool) -> Fallible<Schema> {
        let named = fields.iter().map(|field| (self.columns.name(field.id), field.id));
        self.schema_named(named, is_updating)
    }

    pub(super) fn schema_named<'n>(
        &self,
        named: impl Iterator<Item = (&'n str, Id)>,
        is_updating: bool,
    ) -> Fallible<Schema> {
        let mut taken = BTreeSet::from([CHANGE_COLUMN.to_owned()]);
        let column = |(name, id): (&str, Id)| {
            let mut choices =
                [name.to_owned()].into_iter().chain((0..).map(|number| format!("{name}{number}")));
            Column::new(
                choices.find(|choice| taken.insert(choice.clone())).unwrap_or_default(),
                self.columns.kind(id),
            )
        };
        Ok(Schema::new(named.map(column).chain(is_updating.then(change_column)))?)
    }

    pub(super) fn projection(
        &self,
        schema: Schema,
        values: impl IntoIterator<Item = Term>,
    ) -> Fallible<Projection> {
        let formulas = values.into_iter().map(|value| self.formula(&value));
        Ok(Projection::new(schema.columns().iter().cloned().zip(formulas), self.binder.settings.row_size)?)
    }

    /// Makes the relation have just the fields, in their order, and then any kind of change.
    pub(super) fn materialize(&mut self, rows: Rows, step: &str, at: Place) -> Fallible<Rows> {
        let schema = self.schema(&rows.fields, rows.is_updating())?;
        self.materialize_as(rows, schema, step, at)
    }

    /// If `schema` has a kind of change and the rows have none, they are inserts.
    pub(super) fn materialize_as(
        &mut self,
        rows: Rows,
        schema: Schema,
        step: &str,
        at: Place,
    ) -> Fallible<Rows> {
        let change =
            Term { expr: rows.change().map_or(Expr::Literal("+I".into()), Expr::column), sql: "".into() };
        let projection =
            self.projection(schema, rows.fields.iter().map(|field| field.value.clone()).chain([change]))?;
        let conditions: Vec<_> = rows.conditions.iter().map(|condition| self.formula(condition)).collect();
        let projection = Some(projection).filter(|projection| !projection.keeps(rows.relation.schema));
        if conditions.is_empty() && projection.is_none() {
            return Ok(rows);
        }
        let relation = self.add(
            step,
            at,
            vec![rows.relation.clone()],
            Operator::Calc(Calc { conditions, projection }),
            schema,
        )?;
        let moved = |key: &Vec<usize>| {
            key.iter()
                .map(|&column| rows.fields.iter().position(|field| field.value.expr == Expr::column(column)))
                .collect()
        };
        Ok(Rows {
            unique_keys: rows.unique_keys.iter().filter_map(moved).collect(),
            primary_key: rows.primary_key.as_ref().and_then(moved),
            is_filtered: rows.is_filtered,
            ..Rows::after(std::slice::from_ref(&rows), relation, rows.fields.clone(), rows.made_by.clone())
        })
    }

    /// Sees to it that `terms` read no column that is yet to be computed. Putting its expression in its place would compute it twice.
    fn ready_for<'t>(
        &mut self,
        rows: Rows,
        terms: impl IntoIterator<Item = &'t Term>,
        at: Place,
    ) -> Fallible<Rows> {
        let mut read = terms.into_iter().flat_map(|term| reads(&term.expr));
        if !read.any(|id| rows.field(id).is_ok_and(Field::is_computed)) {
            return Ok(rows);
        }
        let step = self.name("select");
        self.materialize(rows, &step, at)
    }

    pub(super) fn filter(&mut self, rows: Rows, conditions: &[Term], at: Place) -> Fallible<Rows> {
        let mut rows = self.ready_for(rows, conditions, at)?;
        for condition in conditions {
            let meaning = condition.expr.describe(&|_, id| rows.meaning_of(id));
            rows = rows.having_passed(&meaning);
            rows.conditions.push(condition.with(rows.placed(&condition.expr)?));
        }
        Ok(Rows { is_filtered: true, ..rows })
    }

    pub(super) fn extend(&mut self, rows: Rows, added: &[(Id, Term)], at: Place) -> Fallible<Rows> {
        let mut rows = self.ready_for(rows, added.iter().map(|(_, term)| term), at)?;
        for (id, term) in added {
            let field = match term.expr {
                Expr::Slot { index, .. } => Field { id: *id, ..rows.field(index)?.clone() },
                _ => {
                    let role =
                        if term.expr.is_processing_time() { Role::ProcessingTime } else { Role::Plain };
                    let inherits = reads(&term.expr)
                        .into_iter()
                        .any(|id| rows.field(id).is_ok_and(|field| field.is_unrepeatable));
                    Field {
                        value: term.with(rows.placed(&term.expr)?),
                        is_unrepeatable: inherits || (rows.is_updating() && term.expr.is_volatile()),
                        ..Field::new(*id, term.expr.describe(&|_, id| rows.meaning_of(id)), role)
                    }
                }
            };
            rows.fields.push(field);
        }
        Ok(rows)
    }

    pub(super) fn union(
        &mut self,
        inputs: Vec<Rows>,
        columns: &[(Id, Vec<Id>)],
        at: Place,
    ) -> Fallible<Rows> {
        let step = self.name("union");
        let schema = self.schema_named(
            columns.iter().map(|(id, _)| (self.columns.name(*id), *id)),
            inputs.iter().any(Rows::is_updating),
        )?;
        let mut parts = Vec::new();
        for (position, rows) in inputs.into_iter().enumerate() {
            let fields = columns
                .iter()
                .map(|(_, parts)| rows.field(parts[position]).cloned())
                .collect::<Fallible<_>>()?;
            parts.push(self.materialize_as(Rows { fields, ..rows }, schema, &step, at)?);
        }
        let field = |(position, (id, _)): (usize, &(Id, _))| {
            let each = || parts.iter().map(|part| &part.fields[position]);
            let meanings: BTreeSet<_> = each().map(|field| &*field.meaning).collect();
            let role = each().map(|field| field.role.clone()).reduce(|one, other| match (one, other) {
                (Role::EventTime(one), Role::EventTime(other)) => Role::EventTime(one.max(other)),
                (one, other) => {
                    if one == other {
                        one
                    } else {
                        Role::Plain
                    }
                }
            });
            let meaning = Vec::from_iter(meanings).join(" | ");
            Field {
                is_unrepeatable: each().any(|field| field.is_unrepeatable),
                ..Field::new(*id, meaning, role.unwrap_or(Role::Plain))
            }
        };
        let fields = columns.iter().enumerate().map(field).collect();
        let makers: BTreeSet<_> = parts.iter().map(|part| &*part.made_by).collect();
        let relation = self.add(
            &step,
            at,
            parts.iter().map(|part| part.relation.clone()).collect(),
            Operator::Union,
            schema,
        )?;
        Ok(Rows::after(&parts, relation, fields, Vec::from_iter(makers).join(", ")))
    }

    pub(super) fn unnest(&mut self, rows: Rows, list: Id, item: Id, at: Place) -> Fallible<Rows> {
        let step = self.name("unnest");
        let mut rows = self.materialize(rows, &step, at)?;
        let (slot, is_unrepeatable) = (rows.position(list)?, rows.field(list)?.is_unrepeatable);
        let (list, note) = (
            self.formula(&rows.fields[slot].value),
            format!("a row for each of {}", rows.fields[slot].meaning),
        );
        rows.fields[slot] = Field {
            is_unrepeatable,
            ..Field::new(item, format!("each({})", rows.fields[slot].meaning), Role::Plain)
        };
        let schema = self.schema(&rows.fields, rows.is_updating())?;
        let relation = self.add(
            &step,
            at,
            vec![rows.relation.clone()],
            Operator::Unnest(Unnest { list, schema, slot }, Calc::default()),
            schema,
        )?;
        self.plan.note(&relation, Note { text: note, grows_with: None });
        Ok(Rows::after(std::slice::from_ref(&rows), relation, rows.fields.clone(), rows.made_by.clone()))
    }

    /// Makes the time attribute `time` the time that the rows go by. `user` is for messages.
    pub(super) fn timed(
        &mut self,
        rows: Rows,
        time: Id,
        user: &str,
        at: Place,
    ) -> Fallible<(Rows, TimeDomain)> {
        let earlier = match rows.field(time)?.role {
            Role::ProcessingTime => return Ok((rows, TimeDomain::WallClock)),
            Role::EventTime(None) => return Ok((rows, TimeDomain::EventTime)),
            Role::EventTime(Some(earlier)) => earlier,
            _ => {
                let rule = format!(
                    "is no time attribute, which {user} needs on a stream. That is a column with a WATERMARK, or PROCTIME(), with no arithmetic, cast, \
                     aggregate or regular join since"
                );
                return Err(invalid(at, format_args!("`{}`", self.columns.name(time)), rule));
            }
        };
        let step = self.name("time");
        let mut rows = self.materialize(rows, &step, at)?;
        let retime = Operator::Retime(Retiming::ByColumn { column: rows.position(time)?, earlier });
        rows.relation = self.add(&step, at, vec![rows.relation.clone()], retime, rows.relation.schema)?;
        self.plan.note(
            &rows.relation,
            Note { text: format!("event time is {}", self.columns.name(time)), grows_with: None },
        );
        for field in &mut rows.fields {
            field.role = match &field.role {
                _ if field.id == time => Role::EventTime(None),
                Role::EventTime(behind) => Role::EventTime(behind.or(Some(Span::ZERO))),
                Role::WindowStart(_) | Role::WindowEnd(_) => Role::Plain,
                same => same.clone(),
            };
        }
        Ok((rows, TimeDomain::EventTime))
    }

    /// The same, for an operator that can take no row back.
    pub(super) fn timed_inserts(
        &mut self,
        rows: Rows,
        time: Id,
        user: &str,
        at: Place,
    ) -> Fallible<(Rows, TimeDomain)> {
        let (rows, domain) = self.timed(rows, time, user, at)?;
        if rows.is_updating() {
            return Err(crate::error::unsupported(
                at,
                format_args!("{user} on the updating rows of `{}`", rows.made_by),
                "",
            ));
        }
        Ok((rows, domain))
    }
}
