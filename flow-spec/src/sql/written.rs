//! Keeps what `${VARIABLES}` put into SQL out of checkpoints, messages and `errors` streams, since it may be a secret.

use std::collections::BTreeSet;

use flow_core::{Computation, Setup};

use crate::tree::Cursor;

/// The texts of one computation: each as the document has it, and with its variables expanded.
#[derive(Default)]
pub(crate) struct Written(Vec<Text>);

struct Text {
    written: String,
    expanded: String,
}

impl Written {
    pub(crate) fn of(computation: Cursor<'_>) -> Self {
        let mut all = Self::default();
        all.add(computation);
        if all.with_variables().next().is_none() { Self::default() } else { all }
    }

    fn add(&mut self, node: Cursor<'_>) {
        if let (Ok(written), Ok(expanded)) = (node.verbatim().text(), node.text()) {
            self.0.push(Text { written: written.into_owned(), expanded: expanded.into_owned() });
        }
        node.children().into_iter().for_each(|child| self.add(child));
    }

    fn with_variables(&self) -> impl Iterator<Item = &Text> {
        self.0.iter().filter(|text| text.written != text.expanded)
    }

    /// `sql` itself if the document spells it out, or else the text that it came from.
    pub(crate) fn shown(&self, sql: &str) -> String {
        let wanted = essence(sql);
        if self.0.is_empty() || self.0.iter().any(|text| essence(&text.written).contains(&wanted)) {
            return sql.to_owned();
        }
        match self.with_variables().find(|text| essence(&text.expanded).contains(&wanted)) {
            Some(origin) => origin.written.clone(),
            None => self.with_variables().map(|text| &*text.written).collect::<Vec<_>>().join(", "),
        }
    }

    pub(crate) fn secrets(&self) -> Secrets {
        Secrets(self.with_variables().flat_map(|text| Secrets::of(&text.written, &text.expanded).0).collect())
    }
}

/// What stays of SQL when the parser prints it again.
fn essence(sql: &str) -> String {
    sql.chars().filter(|c| !c.is_whitespace() && !"<>!=()".contains(*c)).collect::<String>().to_lowercase()
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && c != '_'
}

/// The words that variables have brought in.
#[derive(Debug, Default)]
pub(crate) struct Secrets(BTreeSet<String>);

impl Secrets {
    pub(crate) fn of(written: &str, expanded: &str) -> Self {
        let known: BTreeSet<&str> = words(written).collect();
        Self(words(expanded).filter(|word| !known.contains(word)).map(str::to_owned).collect())
    }

    /// A message that may quote parts of the SQL, with those words left out.
    pub(crate) fn scrub(&self, message: &str) -> String {
        let scrub_piece = |piece: &str| {
            let word = piece.trim_end_matches(is_separator);
            if self.0.contains(word) { format!("...{}", &piece[word.len()..]) } else { piece.to_owned() }
        };
        message.split_inclusive(is_separator).map(scrub_piece).collect()
    }
}

/// SQL that a step's state depends on.
pub(crate) struct Setting {
    pub(super) value: String,
    pub(super) shown: String,
}

impl Setting {
    pub(crate) fn declare<C: Computation>(&self, name: &str, setup: &mut Setup<C>) {
        setup.secret_setting(name, &self.value, &self.shown);
    }
}
