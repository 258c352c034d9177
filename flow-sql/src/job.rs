//! Carries out statements: definitions go into a catalog, and queries into one job.

use std::sync::Arc;

use flow_core::Fallible;
use flow_plan::engine::{Plan, Relation};

use crate::bind::{Known, Planner};
use crate::catalog::{Catalog, Object, View};
use crate::connectors::Surroundings;
use crate::logical::Logical;
use crate::syntax::{Action, CreateTable, Name, Query, Setting};
use crate::table::{Table, TableColumn};

/// The queries so far.
#[derive(Default)]
pub(crate) struct Job {
    pub(crate) logical: Logical,
    known: Known,
}

impl Job {
    pub(crate) fn planner<'a>(
        &'a mut self,
        catalog: &'a Catalog,
        given: &'a [(String, Relation)],
    ) -> Planner<'a> {
        Planner::new(catalog, &mut self.logical, &mut self.known, given)
    }

    /// A `SELECT` is printed. What only shows something is passed over. `sql` is the statement's text.
    pub(crate) fn execute(
        &mut self,
        action: &Action,
        sql: impl Fn() -> String,
        catalog: &mut Catalog,
    ) -> Fallible {
        match action {
            Action::CreateTable(syntax) => self.create_table(syntax, catalog)?,
            Action::CreateView { name, columns, query, is_temporary, if_not_exists } => {
                if catalog.is_free(name, *is_temporary, *if_not_exists)? {
                    let view =
                        Arc::new(View { name: name.clone(), columns: columns.clone(), query: query.clone() });
                    self.planner(catalog, &[]).view(&view, name)?;
                    catalog.create(name, *is_temporary, Object::View(view));
                }
            }
            Action::CreateFunction { name, class } => catalog.create_function(name, class)?,
            Action::Drop { name, is_view, is_temporary, if_exists } => {
                catalog.drop(name, *is_view, *is_temporary, *if_exists)?
            }
            Action::DropFunction(name) => catalog.drop_function(name),
            Action::Insert(inserts) => {
                inserts.iter().try_for_each(|insert| self.planner(catalog, &[]).insert(insert))?
            }
            Action::Select(query) => {
                let name = Name { at: query.at, value: "select".to_owned() };
                let options =
                    vec![Setting { at: query.at, key: "connector".to_owned(), value: "print".to_owned() }];
                let printed = |columns| {
                    Ok(Table {
                        name: name.clone(),
                        columns,
                        watermark: None,
                        primary_key: Vec::new(),
                        partitioned_by: Vec::new(),
                        options,
                    })
                };
                self.fill_new(&name, query, printed, sql(), catalog)?;
            }
            Action::Set(setting) => catalog.set(setting)?,
            Action::Reset(key) => catalog.reset(key.as_deref())?,
            Action::Show(_) | Action::Describe(_) | Action::Explain(_) | Action::Nothing => {}
        }
        Ok(())
    }

    fn create_table(&mut self, syntax: &CreateTable, catalog: &mut Catalog) -> Fallible {
        if !catalog.is_free(&syntax.name, syntax.is_temporary, syntax.if_not_exists)? {
            return Ok(());
        }
        let base = syntax.like.as_ref().map(|like| catalog.table(&like.table)).transpose()?;
        let define = |more| Table::new(syntax, base.map(|base| &**base), more);
        let table = match &syntax.query {
            // The statement's own text is left out, since its options may have a password.
            Some(query) => self.fill_new(&syntax.name, query, define, String::new(), catalog)?,
            None => Arc::new(define(Vec::new())?),
        };
        self.planner(catalog, &[]).table(&table, &syntax.name)?;
        catalog.create(&syntax.name, syntax.is_temporary, Object::Table(table));
        Ok(())
    }

    /// Writes `query` to the table that `define` makes of its columns, which must be that table's last.
    fn fill_new(
        &mut self,
        name: &Name,
        query: &Query,
        define: impl FnOnce(Vec<TableColumn>) -> Fallible<Table>,
        sql: String,
        catalog: &Catalog,
    ) -> Fallible<Arc<Table>> {
        let query = self.planner(catalog, &[]).owned(&name.value, query)?;
        let (all, mut taken) = (&self.logical.columns, std::collections::BTreeSet::new());
        let column = |(own, id): &(String, _)| {
            let mut choices = [own.clone()].into_iter().chain((0..).map(|number| format!("{own}{number}")));
            TableColumn::physical(
                Name {
                    at: name.at,
                    value: choices.find(|choice| taken.insert(choice.clone())).unwrap_or_default(),
                },
                all.kind(*id),
            )
        };
        let table = Arc::new(define(query.columns.iter().map(column).collect())?);
        let mut values = vec![None; table.columns.len() - query.columns.len()];
        values.extend(query.ids().into_iter().map(|id| Some(all.typed(id))));
        self.planner(catalog, &[]).fill(table.clone(), query, values, None, name.at, sql).map(|()| table)
    }

    /// Adds its operators to `plan`, and gives the rows of each query that has no table.
    pub(crate) fn build(
        mut self,
        plan: &mut Plan,
        catalog: &Catalog,
        surroundings: &Surroundings<'_>,
    ) -> Fallible<Vec<Relation>> {
        crate::rewrite::rewrite(&mut self.logical);
        crate::physical::build(self.logical, plan, surroundings, catalog.binder())
    }
}
