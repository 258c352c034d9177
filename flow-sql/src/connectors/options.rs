//! Reads a table's options, and builds those of a connector.

use flow_core::Fallible;
use flow_options::engine::{Content, Cursor, Entry, Node, Place, Scalar, Variables};

use super::OF_ALL;
use crate::error::{invalid, unknown, unsupported};
use crate::syntax::Setting;
use crate::table::Table;

/// Messages quote an option only as it is written, since a variable in it may hold a secret.
pub(super) struct Options<'a> {
    pub(super) table: &'a Table,
    variables: &'a Variables,
    /// Whether a test stands in for the table's connector.
    is_replaced: bool,
}

impl<'a> Options<'a> {
    pub(super) fn new(table: &'a Table, variables: &'a Variables) -> Self {
        Self { table, variables, is_replaced: false }
    }

    pub(super) fn replaced(self, is_replaced: bool) -> Self {
        Self { is_replaced, ..self }
    }

    /// Those of another table, with the same variables.
    pub(super) fn of<'t>(&'t self, table: &'t Table) -> Options<'t> {
        Options { table, ..*self }
    }

    fn get(&self, key: &str) -> Option<&'a Setting> {
        self.table.options.iter().find(|option| option.key == key)
    }

    pub(super) fn place(&self, key: &str) -> Place {
        self.get(key).map_or(self.table.name.at, |option| option.at)
    }

    pub(super) fn written(&self, key: &str) -> &'a str {
        self.get(key).map_or("", |option| &option.value)
    }

    /// With its variables left for the connector to expand.
    pub(super) fn node(&self, key: &str) -> Option<Node> {
        self.get(key).map(|option| Node::scalar(option.at, Scalar::Text, &*option.value))
    }

    pub(super) fn text(&self, key: &str) -> Fallible<Option<String>> {
        let expanded =
            |node: Node| Cursor { node: &node, variables: Some(self.variables) }.text().map(Into::into);
        Ok(self.node(key).map(expanded).transpose()?)
    }

    pub(super) fn require(&self, key: &str) -> Fallible<String> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    /// A required option that says where to connect, or as whom. A test connects to nothing, so there its variables need
    /// not be set, and it is `None` if one is not.
    pub(super) fn connection(&self, key: &str) -> Fallible<Option<String>> {
        self.get(key).ok_or_else(|| self.missing(key))?;
        self.text(key).or_else(|unset| if self.is_replaced { Ok(None) } else { Err(unset) })
    }

    fn missing(&self, key: &str) -> flow_core::BoxError {
        invalid(
            self.table.name.at,
            format_args!("`{}`", self.table.name.value),
            format_args!("needs the option '{key}'"),
        )
    }

    pub(super) fn wrong(&self, key: &str, rule: impl std::fmt::Display) -> flow_core::BoxError {
        invalid(self.place(key), format_args!("'{key}'"), rule)
    }

    pub(super) fn refuse(&self, key: &str, advice: &'static str) -> flow_core::BoxError {
        unsupported(self.place(key), format_args!("'{key}' = '{:.80}'", self.written(key)), advice)
    }

    pub(super) fn parsed<T>(
        &self,
        key: &str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Fallible<Option<T>> {
        self.text(key)?
            .map(|text| {
                parse(&text).ok_or_else(|| {
                    self.wrong(key, format_args!("must be {wanted}, not '{:.80}'", self.written(key)))
                })
            })
            .transpose()
    }

    /// The first is the default.
    pub(super) fn choice(&self, key: &str, choices: &[&'static str]) -> Fallible<&'static str> {
        let find = |text: &str| choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(text));
        Ok(self.parsed(key, &choices.join(" or "), find)?.unwrap_or(choices[0]))
    }

    pub(super) fn flag(&self, key: &str) -> Fallible<bool> {
        Ok(self.choice(key, &["false", "true"])? == "true")
    }

    /// Flink parts the items of a list with semicolons.
    pub(super) fn list(&self, key: &str) -> Fallible<Vec<String>> {
        Ok(self
            .text(key)?
            .iter()
            .flat_map(|text| text.split(';'))
            .map(|item| item.trim().to_owned())
            .filter(|item| !item.is_empty())
            .collect())
    }

    /// Refuses each option that is not `known`. One that ends in a dot stands for all that start so.
    pub(super) fn check(&self, known: Vec<String>, refused: &[String]) -> Fallible {
        let known: Vec<_> = known.into_iter().chain(OF_ALL.map(str::to_owned)).collect();
        let is_known = |key: &str| {
            known.iter().any(|own| own == key || (own.ends_with('.') && key.starts_with(own.as_str())))
        };
        match self.table.options.iter().find(|option| !is_known(&option.key)) {
            Some(option) if refused.contains(&option.key) => {
                Err(unsupported(option.at, format_args!("the option '{}'", option.key), ""))
            }
            Some(option) => Err(unknown(option.at, "option", &option.key, known)),
            None => Ok(()),
        }
    }

    /// The keys that start with `prefix`, each after what is left of it.
    pub(super) fn after(&self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.table
            .options
            .iter()
            .filter_map(move |option| Some((option.key.strip_prefix(prefix)?, option.key.as_str())))
    }

    /// Those that are the connector's own.
    pub(super) fn as_written(&self) -> Tree {
        let own = self.table.options.iter().filter(|option| !OF_ALL.contains(&option.key.as_str()));
        own.fold(super::tree(self), |tree, option| tree.with(&option.key, self.node(&option.key)))
    }
}

/// A map of options. One that is `None` is left out.
pub(super) struct Tree {
    at: Place,
    entries: Vec<Entry>,
}

impl Tree {
    pub(super) fn new(at: Place) -> Self {
        Self { at, entries: Vec::new() }
    }

    pub(super) fn with(mut self, key: &str, value: Option<Node>) -> Self {
        self.entries.extend(value.map(|value| Entry { key: key.to_owned(), place: value.place, value }));
        self
    }

    /// Each pair is a key here, and the table's option that it gets.
    pub(super) fn nodes<'k>(
        self,
        options: &Options<'_>,
        pairs: impl IntoIterator<Item = (&'k str, &'k str)>,
    ) -> Self {
        pairs.into_iter().fold(self, |tree, (own, key)| tree.with(own, options.node(key)))
    }

    /// `text` has no variables left in it.
    pub(super) fn text(self, key: &str, text: Option<impl ToString>) -> Self {
        let node = text.map(|text| literal(self.at, &text.to_string()));
        self.with(key, node)
    }

    pub(super) fn flag(self, key: &str, is_set: bool) -> Self {
        let node = is_set.then(|| Node::scalar(self.at, Scalar::Boolean, "true"));
        self.with(key, node)
    }

    pub(super) fn list(self, key: &str, items: &[String]) -> Self {
        let node = (!items.is_empty()).then(|| {
            Node::new(self.at, Content::List(items.iter().map(|item| literal(self.at, item)).collect()))
        });
        self.with(key, node)
    }

    pub(super) fn tree(self, key: &str, inner: Self) -> Fallible<Self> {
        let node = (!inner.entries.is_empty()).then(|| inner.build()).transpose()?;
        Ok(self.with(key, node))
    }

    pub(super) fn build(self) -> Fallible<Node> {
        Ok(Node::map(self.at, self.entries)?)
    }
}

pub(super) fn literal(at: Place, text: &str) -> Node {
    Node::scalar(at, Scalar::Text, text.replace("${", "$${"))
}
