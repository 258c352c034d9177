//! Keeps what `${VARIABLES}` put into SQL out of checkpoints, messages and `errors` streams, since it may be a secret.

use flow_expr::engine::Secrets;

use crate::tree::Cursor;

/// The texts of one step: each as the document has it, and with its variables expanded.
#[derive(Default)]
pub(super) struct Written(Vec<Text>);

struct Text {
    written: String,
    expanded: String,
}

impl Written {
    pub(super) fn of(computation: Cursor<'_>) -> Self {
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
    pub(super) fn shown(&self, sql: &str) -> String {
        let wanted = essence(sql);
        if self.0.is_empty() || self.0.iter().any(|text| essence(&text.written).contains(&wanted)) {
            return sql.to_owned();
        }
        match self.with_variables().find(|text| essence(&text.expanded).contains(&wanted)) {
            Some(origin) => origin.written.clone(),
            None => self.with_variables().map(|text| &*text.written).collect::<Vec<_>>().join(", "),
        }
    }

    pub(super) fn secrets(&self) -> Secrets {
        Secrets::of(self.with_variables().map(|text| (&*text.written, &*text.expanded)))
    }
}

/// What stays of SQL when the parser prints it again.
fn essence(sql: &str) -> String {
    sql.chars().filter(|c| !c.is_whitespace() && !"<>!=()".contains(*c)).collect::<String>().to_lowercase()
}
