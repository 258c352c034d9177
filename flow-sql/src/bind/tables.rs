//! What a name in `FROM` stands for: a `WITH` query, a stream of the job, a view or a table.

use std::sync::Arc;

use flow_core::{Fallible, Span, Type};
use flow_expr::engine::{Ast, Typed};
use flow_format::engine::CHANGE_COLUMN;
use flow_plan::engine::Relation;

use super::Planner;
use super::from::rename;
use super::names::Names;
use super::scope::SelectScope;
use crate::catalog::{Object, View};
use crate::config::Config;
use crate::error::{invalid, unknown, unsupported};
use crate::logical::{Bound, EventTime, Id, Operation, Rel, Scan, Shared, Sharing, Term, reads};
use crate::syntax::{Name, Origin, Setting};
use crate::table::Table;

/// The column that a job's own stream has its event time in, unless it has one of that name.
const EVENT_TIME: &str = "event_time";

/// The tables and views that have been bound, each with what it was bound under and its place among the shared queries.
#[derive(Default)]
pub(crate) struct Known {
    tables: Vec<(Arc<Table>, Config, usize)>,
    views: Vec<(Arc<View>, usize, usize)>,
}

impl Planner<'_> {
    /// It sets `hidden` to a column that no `*` should have.
    pub(super) fn named(
        &mut self,
        name: &Name,
        options: &[Setting],
        hidden: &mut Option<Id>,
    ) -> Fallible<Bound> {
        self.logical.count(name.at)?;
        let object = self.catalog.get(&name.value).cloned();
        if let Some(position) = self.with.iter().rposition(|with| with.name.value == name.value) {
            return self.with_query(position, name);
        }
        if let Some((_, rows)) = self.given.iter().find(|(own, _)| *own == name.value) {
            return Ok(self.given_stream(name, rows, hidden));
        }
        match object {
            Some(Object::Table(table)) if options.is_empty() => self.table(&table, name),
            Some(Object::Table(table)) => {
                self.table(&Arc::new(Table::clone(&table).with_options(options)), name)
            }
            Some(Object::View(_)) if !options.is_empty() => {
                Err(invalid(name.at, "the hint OPTIONS", "is for a table, and this is a view"))
            }
            Some(Object::View(view)) => self.view(&view, name),
            None => {
                let known = self
                    .with
                    .iter()
                    .map(|with| &*with.name.value)
                    .chain(self.given.iter().map(|(name, _)| &**name));
                Err(unknown(name.at, "table", &name.value, known.chain(self.catalog.names())))
            }
        }
    }

    fn with_query(&mut self, position: usize, name: &Name) -> Fallible<Bound> {
        if let Some(index) = self.with[position].shared {
            return Ok(self.reference(index, name));
        }
        // It sees only those that stand before it.
        let mut later = self.with.split_off(position);
        let mut bound = self.query(&later[0].query, None)?;
        rename(&mut bound.columns, &later[0].columns)?;
        let owner = format!("{}.{}", self.views.last().unwrap_or(&self.owner), name.value);
        let (bound, shared) = self.share_unless_open(owner, Sharing::With, bound, name);
        later[0].shared = shared;
        self.with.extend(later);
        Ok(bound)
    }

    pub(crate) fn view(&mut self, view: &Arc<View>, name: &Name) -> Fallible<Bound> {
        let version = self.catalog.version;
        if let Some(&(.., index)) =
            self.known.views.iter().find(|(known, of, _)| Arc::ptr_eq(known, view) && *of == version)
        {
            return Ok(self.reference(index, name));
        }
        crate::limits::CHAIN.check(self.views.len(), name.at)?;
        if self.views.contains(&view.name.value) {
            return Err(invalid(name.at, format_args!("the view `{}`", name.value), "reads itself"));
        }
        let outside = std::mem::take(&mut self.with);
        self.views.push(view.name.value.clone());
        let mut bound = self.query(&view.query, None)?;
        self.views.pop();
        self.with = outside;
        rename(&mut bound.columns, &view.columns)?;
        let (bound, shared) = self.share_unless_open(view.name.value.clone(), Sharing::View, bound, name);
        self.known.views.extend(shared.map(|index| (view.clone(), version, index)));
        Ok(bound)
    }

    fn share_unless_open(
        &mut self,
        owner: String,
        sharing: Sharing,
        query: Bound,
        name: &Name,
    ) -> (Bound, Option<usize>) {
        if is_open(&query.rel) {
            return (query, None);
        }
        self.logical.shared.push(Shared { name: owner, sharing, query, readers: 0 });
        let index = self.logical.shared.len() - 1;
        (self.reference(index, name), Some(index))
    }

    fn reference(&mut self, index: usize, name: &Name) -> Bound {
        let (shared, all) = (&self.logical.shared[index], &mut self.logical.columns);
        let own = |(name, inner): &(String, Id)| {
            ((*inner, all.next()), (name.clone(), all.add(name, all.typed(*inner).kind)))
        };
        let (pairs, columns) = shared.query.columns.iter().map(own).unzip();
        let operation = Operation::Shared { index, columns: pairs, is_with: shared.sharing == Sharing::With };
        Bound { rel: Rel::new(name.at, operation, Vec::new()), columns }
    }

    fn given_stream(&mut self, name: &Name, rows: &Relation, hidden: &mut Option<Id>) -> Bound {
        let own = rows.schema.columns().iter().filter(|column| column.name() != CHANGE_COLUMN);
        let columns: Vec<_> = own
            .map(|column| {
                (
                    column.name().to_owned(),
                    self.logical.columns.add(column.name(), Some(column.kind().clone())),
                )
            })
            .collect();
        let time = self.logical.columns.add(EVENT_TIME, Some(Type::Timestamp));
        *hidden = rows.schema.index_of(EVENT_TIME).is_none().then_some(time);
        let given = Operation::Given {
            rows: rows.clone(),
            name: name.value.clone(),
            columns: columns.iter().map(|(_, id)| *id).collect(),
            time,
        };
        Bound { rel: Rel::new(name.at, given, Vec::new()), columns }
    }

    /// The source is shared. Each reader works out the computed columns that it needs, but for the event time.
    pub(crate) fn table(&mut self, table: &Arc<Table>, name: &Name) -> Fallible<Bound> {
        let config = &self.catalog.config;
        let reads_alike =
            |other: &Config| (&other.zone, other.ignores_overflow) == (&config.zone, config.ignores_overflow);
        let index = match self
            .known
            .tables
            .iter()
            .find(|(known, of, _)| Arc::ptr_eq(known, table) && reads_alike(of))
        {
            Some((.., index)) => *index,
            None => {
                let query = self.scan(table)?;
                self.logical.shared.push(Shared {
                    name: table.name.value.clone(),
                    sharing: Sharing::Table,
                    query,
                    readers: 0,
                });
                self.known.tables.push((
                    table.clone(),
                    self.catalog.config.clone(),
                    self.logical.shared.len() - 1,
                ));
                self.logical.shared.len() - 1
            }
        };
        let Bound { mut rel, columns: read } = self.reference(index, name);
        let (mut columns, mut added) = (Vec::new(), Vec::new());
        for column in &table.columns {
            let name = &column.name.value;
            let id = match (read.iter().find(|(own, _)| own == name), &column.origin) {
                (None, Origin::Computed(tree)) => {
                    let value = self.computed(tree, &read)?;
                    self.column_for(name, value, |expr| Term::new(expr, tree), &mut added)
                }
                (found, _) => found.map_or(0, |(_, id)| *id),
            };
            columns.push((name.clone(), id));
        }
        rel.push(Operation::Extend(added));
        Ok(Bound { rel, columns })
    }

    fn computed(&mut self, tree: &Ast, columns: &[(String, Id)]) -> Fallible<Typed> {
        let names = Names::of(None, columns, None);
        if tree.has(&|part| matches!(part.syntax, flow_expr::engine::Syntax::Query(_))) {
            return Err(invalid(tree.at, "a table's definition", "cannot have a subquery"));
        }
        SelectScope::new(self, &names).bind(tree)
    }

    fn scan(&mut self, table: &Arc<Table>) -> Fallible<Bound> {
        let (mut places, mut columns) = (Vec::new(), Vec::new());
        for (place, column) in table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| !matches!(column.origin, Origin::Computed(_)))
        {
            let id = self.logical.columns.add(&column.name.value, Some(column.kind.clone()));
            places.push((place, id));
            columns.push((column.name.value.clone(), id));
        }
        let time = table
            .watermark
            .as_ref()
            .map(|(column, watermark)| self.event_time(table, column, watermark, &mut columns))
            .transpose()?;
        let scan = Scan { table: table.clone(), config: self.catalog.config.clone(), columns: places, time };
        Ok(Bound { rel: Rel::new(table.name.at, Operation::Scan(Box::new(scan)), Vec::new()), columns })
    }

    /// A computed one is added to `columns`.
    fn event_time(
        &mut self,
        table: &Table,
        name: &Name,
        watermark: &Ast,
        columns: &mut Vec<(String, Id)>,
    ) -> Fallible<EventTime> {
        let mut computed = None;
        if let Origin::Computed(tree) = &table.columns[table.position(name)?].origin {
            let value = self.computed(tree, columns)?;
            columns.push((name.value.clone(), self.logical.columns.add(&name.value, value.kind)));
            computed = Some(Term::new(value.expr, tree));
        }
        let column = Names::of(None, columns, None).find(None, &name.value)?;
        let is_clock = computed.as_ref().is_some_and(|term| term.expr.is_processing_time());
        if is_clock || self.logical.columns.kind(column).fraction_digits().is_none_or(|digits| digits > 3) {
            return Err(invalid(
                name.at,
                format_args!("`{}`", name.value),
                "must be TIMESTAMP(3) or TIMESTAMP_LTZ(3), and no PROCTIME(), to have a watermark",
            ));
        }
        let other = || {
            unsupported(
                watermark.at,
                format_args!("the watermark `{watermark}`"),
                "write the column, minus any INTERVAL",
            )
        };
        if watermark.called().as_deref() == Some("source_watermark") {
            return Err(other());
        }
        match self.computed(watermark, columns)?.expr.as_shifted_slot() {
            Some((own, shift)) if own == column && shift <= Span::ZERO => {
                Ok(EventTime { column, computed, delay: -shift })
            }
            _ => Err(other()),
        }
    }
}

/// Whether it ends in a window function or a rank with no bound. What those cost depends on the reader, so each gets its own.
fn is_open(mut rel: &Rel) -> bool {
    let mut filtered = Vec::new();
    loop {
        match &rel.operation {
            Operation::Filter(conditions) => {
                filtered.extend(conditions.iter().flat_map(|condition| reads(&condition.expr)))
            }
            Operation::Extend(_) => {}
            Operation::Rank(rank) => return !rank.is_limit && !filtered.contains(&rank.column),
            other => return matches!(other, Operation::Windows(_)),
        }
        rel = &rel.inputs[0];
    }
}
