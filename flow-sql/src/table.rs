//! A table as `CREATE TABLE` defines it.

use flow_core::{Fallible, Type};
use flow_expr::engine::{Ast, Length};

use crate::error::{invalid, unknown};
use crate::syntax::{ColumnSyntax, CreateTable, Like, Name, Origin, Setting};

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) name: Name,
    pub(crate) columns: Vec<TableColumn>,
    pub(crate) watermark: Option<(Name, Ast)>,
    pub(crate) primary_key: Vec<Name>,
    pub(crate) partitioned_by: Vec<Name>,
    pub(crate) options: Vec<Setting>,
}

#[derive(Clone)]
pub(crate) struct TableColumn {
    pub(crate) name: Name,
    /// That of a computed one is known only once it is bound.
    pub(crate) kind: Type,
    pub(crate) length: Option<usize>,
    pub(crate) is_required: bool,
    pub(crate) origin: Origin,
}

impl TableColumn {
    pub(crate) fn physical(name: Name, kind: Type) -> Self {
        Self { name, kind, length: None, is_required: false, origin: Origin::Physical }
    }

    fn of(ColumnSyntax { name, kind, origin }: &ColumnSyntax) -> Self {
        let length = match kind.as_ref().and_then(|kind| kind.length) {
            Some(Length::Exactly(length) | Length::AtMost(length)) => Some(length),
            _ => None,
        };
        let is_required = kind.as_ref().is_some_and(|kind| kind.is_required);
        Self {
            name: name.clone(),
            kind: kind.as_ref().map_or(Type::String, |kind| kind.kind.clone()),
            length,
            is_required,
            origin: origin.clone(),
        }
    }

    pub(crate) fn is_physical(&self) -> bool {
        matches!(self.origin, Origin::Physical)
    }

    pub(crate) fn is_written(&self) -> bool {
        matches!(self.origin, Origin::Physical | Origin::Metadata { is_virtual: false, .. })
    }
}

impl Table {
    /// `base` is the table after `LIKE`, and `more` the columns of the query after `AS`.
    pub(crate) fn new(syntax: &CreateTable, base: Option<&Self>, more: Vec<TableColumn>) -> Fallible<Self> {
        let mut table = Self {
            name: syntax.name.clone(),
            columns: syntax.columns.iter().map(TableColumn::of).chain(more).collect(),
            watermark: syntax.watermark.clone(),
            primary_key: syntax.primary_key.clone(),
            partitioned_by: syntax.partitioned_by.clone(),
            options: Vec::new(),
        }
        .with_options(&syntax.options);
        if let Some((like, base)) = syntax.like.as_ref().zip(base) {
            table.inherit(like, base)?;
        }
        table.check()?;
        Ok(table)
    }

    /// Each replaces any of its key.
    pub(crate) fn with_options(mut self, options: &[Setting]) -> Self {
        let all = std::mem::take(&mut self.options).into_iter().chain(options.iter().cloned());
        let by_key: std::collections::BTreeMap<_, _> =
            all.map(|option| (option.key.clone(), option)).collect();
        Self { options: by_key.into_values().collect(), ..self }
    }

    pub(crate) fn position(&self, column: &Name) -> Fallible<usize> {
        let names = || self.columns.iter().map(|own| &own.name.value);
        names()
            .position(|own| *own == column.value)
            .ok_or_else(|| unknown(column.at, "column", &column.value, names()))
    }

    fn inherit(&mut self, like: &Like, base: &Self) -> Fallible {
        let choice = |part: &str| {
            let said = |wanted: &str| {
                like.choices.iter().rev().find(|(_, what)| *what == wanted).map(|(how, _)| *how)
            };
            said(part).or(said("ALL")).unwrap_or(if part == "OPTIONS" { "OVERWRITING" } else { "INCLUDING" })
        };
        let takes = |part: &str, has_own: bool| match choice(part) {
            "INCLUDING" if has_own => Err(invalid(
                like.table.at,
                format_args!("both tables have {part}, so LIKE"),
                format_args!("needs EXCLUDING {part} or OVERWRITING {part}"),
            )),
            how => Ok(how != "EXCLUDING" && !has_own),
        };
        let mut columns = Vec::new();
        for column in &base.columns {
            let own = self.columns.iter().position(|own| own.name.value == column.name.value);
            let part = match column.origin {
                Origin::Physical => None,
                Origin::Metadata { .. } => Some("METADATA"),
                Origin::Computed(_) => Some("GENERATED"),
            };
            match own.filter(|_| part.is_some_and(|part| choice(part) == "OVERWRITING")) {
                Some(own) => columns.push(self.columns.remove(own)),
                None => columns.extend(
                    part.map_or(Ok(true), |part| takes(part, own.is_some()))?.then(|| column.clone()),
                ),
            }
        }
        self.columns.splice(..0, columns);
        if base.watermark.is_some() && takes("WATERMARKS", self.watermark.is_some())? {
            self.watermark.clone_from(&base.watermark);
        }
        if !base.primary_key.is_empty() && takes("CONSTRAINTS", !self.primary_key.is_empty())? {
            self.primary_key.clone_from(&base.primary_key);
        }
        if !base.partitioned_by.is_empty() && takes("PARTITIONS", !self.partitioned_by.is_empty())? {
            self.partitioned_by.clone_from(&base.partitioned_by);
        }
        for option in &base.options {
            if takes("OPTIONS", self.options.iter().any(|own| own.key == option.key))? {
                self.options.push(option.clone());
            }
        }
        Ok(())
    }

    fn check(&mut self) -> Fallible {
        crate::limits::WIDTH.check(self.columns.len().max(self.options.len()), self.name.at)?;
        if self.columns.is_empty() {
            return Err(invalid(
                self.name.at,
                format_args!("`{}`", self.name.value),
                "needs at least one column",
            ));
        }
        let mut seen = std::collections::BTreeSet::new();
        for Name { at, value } in self.columns.iter().map(|column| &column.name) {
            if value == flow_format::engine::CHANGE_COLUMN || !seen.insert(value) {
                return Err(invalid(
                    *at,
                    format_args!("the name `{value}`"),
                    "is taken; give the column another",
                ));
            }
        }
        for column in self.primary_key.iter().chain(&self.partitioned_by) {
            if !self.columns[self.position(column)?].is_physical() {
                return Err(invalid(
                    column.at,
                    format_args!("`{}`", column.value),
                    "is computed or metadata, so it cannot be in a key or a partition",
                ));
            }
        }
        for position in
            self.primary_key.iter().map(|column| self.position(column)).collect::<Fallible<Vec<_>>>()?
        {
            self.columns[position].is_required = true;
        }
        Ok(())
    }
}
