//! The script that `flow init` writes.

use std::path::Path;

use flow_core::{Column, Schema, Type};

/// A table, as it is to be defined.
#[derive(Default)]
pub(super) struct Definition {
    name: String,
    pub(super) columns: Vec<Column>,
    /// The names of those that have more than one type.
    doubtful: std::collections::BTreeSet<&'static str>,
    pub(super) key: Vec<String>,
    pub(super) partitioned_by: Vec<String>,
    /// Their values are ready to stand between quotes.
    options: Vec<(String, String)>,
    /// The variables that stand for secrets.
    pub(super) secrets: Vec<String>,
    /// What a reader of the script should check.
    pub(super) note: Option<&'static str>,
}

pub(super) const SAMPLED: &str =
    "The types were guessed from a sample. Check them, and add any column that it lacked.";

fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn quoted_list(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

fn sql_type(kind: &Type) -> String {
    match kind {
        Type::Int8 => "TINYINT".to_owned(),
        Type::Int16 => "SMALLINT".to_owned(),
        Type::Int32 | Type::Months => "INT".to_owned(),
        Type::Int64 | Type::Interval => "BIGINT".to_owned(),
        Type::UInt64 => "DECIMAL(20, 0)".to_owned(),
        Type::Decimal { precision, scale } => format!("DECIMAL({precision}, {scale})"),
        Type::Json => "STRING".to_owned(),
        Type::Time => "TIME(3)".to_owned(),
        Type::DateTime(digits) => format!("TIMESTAMP({digits})"),
        Type::List(item) => format!("ARRAY<{}>", sql_type(item)),
        Type::Map(key, value) => format!("MAP<{}, {}>", sql_type(key), sql_type(value)),
        Type::Struct(fields) => {
            let fields: Vec<_> = fields
                .columns()
                .iter()
                .map(|field| format!("{} {}", quoted(field.name()), sql_type(field.kind())))
                .collect();
            if fields.is_empty() { "STRING".to_owned() } else { format!("ROW<{}>", fields.join(", ")) }
        }
        _ => kind
            .fraction_digits()
            .map_or_else(|| kind.to_string().to_uppercase(), |digits| format!("TIMESTAMP_LTZ({digits})")),
    }
}

impl Definition {
    pub(super) fn new(name: &str, connector: &str) -> Self {
        let name: String =
            name.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '_' }).collect();
        let name = Some(name.trim_matches('_')).filter(|name| !name.is_empty()).unwrap_or("input").to_owned();
        let mut definition = Self { name, ..Self::default() };
        definition.option("connector", connector);
        definition
    }

    pub(super) fn option(&mut self, key: &str, value: &str) {
        self.options.push((key.replace('\'', "''"), value.replace('\'', "''").replace("${", "$${")));
    }

    /// A script's relative paths start at its own folder, which need not be the current one.
    pub(super) fn path_option(&mut self, key: &str, path: &Path, script: Option<&Path>) {
        let is_here = script
            .and_then(Path::parent)
            .is_none_or(|folder| folder.as_os_str().is_empty() || folder == Path::new("."));
        let path = if is_here {
            path.to_owned()
        } else {
            std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
        };
        self.option(key, &path.to_string_lossy());
    }

    /// Gives an option the value of the variable `name`.
    #[cfg_attr(not(any(feature = "kafka", feature = "postgres")), expect(dead_code))]
    pub(super) fn secret(&mut self, key: &str, name: &str) {
        self.options.push((key.replace('\'', "''"), format!("${{{name}}}")));
        self.secrets.push(name.to_owned());
    }

    /// Adds those of `more` that are new. The first type of a name counts.
    pub(super) fn add_columns(&mut self, more: Schema) {
        for column in more.columns() {
            match self.columns.iter().find(|known| known.name() == column.name()) {
                None => self.columns.push(column.clone()),
                Some(known) if known.kind() != column.kind() => _ = self.doubtful.insert(column.name()),
                Some(_) => {}
            }
        }
    }

    pub(super) fn to_script(&self) -> String {
        let columns = self.columns.iter().map(|column| {
            let doubt =
                if self.doubtful.contains(column.name()) { " /* It has other types too. */" } else { "" };
            format!("  {} {}{doubt}", quoted(column.name()), sql_type(column.kind()))
        });
        let key = (!self.key.is_empty())
            .then(|| format!("  PRIMARY KEY ({}) NOT ENFORCED", quoted_list(&self.key)));
        let options: Vec<_> =
            self.options.iter().map(|(key, value)| format!("  '{key}' = '{value}'")).collect();
        let folders = (!self.partitioned_by.is_empty())
            .then(|| format!(" PARTITIONED BY ({})", quoted_list(&self.partitioned_by)));
        format!(
            "{}CREATE TABLE {name} (\n{}\n){} WITH (\n{}\n);\n\nSELECT * FROM {name};\n",
            self.note.map(|note| format!("-- {note}\n")).unwrap_or_default(),
            columns.chain(key).collect::<Vec<_>>().join(",\n"),
            folders.unwrap_or_default(),
            options.join(",\n"),
            name = quoted(&self.name),
        )
    }
}
