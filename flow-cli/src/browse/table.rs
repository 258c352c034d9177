//! A table of PostgreSQL's.

use flow_connector_postgres::engine::describe;
use flow_connector_postgres::{Database, PostgresSource, RowMapping};
use flow_core::Fallible;

use super::script::Definition;
use super::{BrowseError, Browsed, Cat, Init, Item, Place, Visit, read_all};

const PASSWORD: &str = "PGPASSWORD";

pub(super) struct Table<'a> {
    database: Database,
    name: &'a str,
    /// The address with no password in it.
    address: String,
    has_password: bool,
}

impl<'a> Table<'a> {
    pub(super) fn new(place: &'a Place) -> Fallible<Self> {
        let wanted = "name the table after the database, as in postgresql://flow@localhost/shop customers";
        let name = place.table.as_deref().ok_or_else(|| BrowseError::Usage { wanted }.boxed())?;
        let url = place.location.trim_start_matches("jdbc:");
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let rest = start.split_once("://").map_or(start, |(_, rest)| rest);
        let rest = match rest.rsplit_once('@') {
            Some((login, server)) => format!("{}@{server}", login.split(':').next().unwrap_or_default()),
            None => rest.to_owned(),
        };
        let kept: Vec<_> =
            query.split('&').filter(|pair| !pair.is_empty() && !pair.starts_with("password=")).collect();
        let address =
            format!("postgresql://{rest}{}{}", if kept.is_empty() { "" } else { "?" }, kept.join("&"));

        let is_in_address = !start.ends_with(&rest) || query.contains("password=");
        let from_variable = std::env::var(PASSWORD).ok().filter(|_| !is_in_address);
        let database =
            from_variable.iter().fold(Database::new(url)?, |database, password| database.password(password));
        Ok(Self { database, name, address, has_password: is_in_address || from_variable.is_some() })
    }
}

impl Browsed for Table<'_> {
    fn read(&self, _: &Cat, visit: Visit<'_>) -> Fallible {
        let (columns, _) = describe(&self.database, self.name)?;
        read_all(PostgresSource::new(&self.database, self.name, RowMapping::rows(columns)), |row| {
            visit(row.map(Item::Row))
        })
        .map(drop)
    }

    fn define(&self, _: &Init) -> Fallible<Definition> {
        let (columns, key) = describe(&self.database, self.name)?;
        let mut definition = Definition::new(self.name.rsplit('.').next().unwrap_or_default(), "jdbc");
        definition.add_columns(columns);
        definition.key = key;
        definition.option("url", &format!("jdbc:{}", self.address));
        definition.option("table-name", self.name);
        if self.has_password {
            definition.secret("password", PASSWORD);
        }
        Ok(definition)
    }
}
