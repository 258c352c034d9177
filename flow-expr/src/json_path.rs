//! Paths into JSON text, such as `$.items[0].sku`.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

pub(crate) struct Path {
    /// Whether what is not there counts as empty. Otherwise it is an error.
    pub(crate) is_lax: bool,
    steps: Vec<Step>,
}

pub(crate) enum Step {
    Field(String),
    Index(usize),
    /// Every item or field.
    All,
}

impl Path {
    /// Reads `$.a.b[0]`, `$['a b']` or `$.a[*]`, after any `lax` or `strict`.
    pub(crate) fn parse(path: &str) -> Option<Self> {
        let (mode, mut rest) = path.trim().split_once('$')?;
        let is_lax = mode.trim().eq_ignore_ascii_case("lax");
        if !is_lax && !mode.is_empty() && !mode.trim().eq_ignore_ascii_case("strict") {
            return None;
        }
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let bracketed = rest.strip_prefix('.').filter(|after| after.starts_with('[')).unwrap_or(rest);
            let quotes = [("['", "']"), ("[\"", "\"]"), (".\"", "\"")];
            let quoted =
                quotes.iter().find_map(|(open, close)| bracketed.strip_prefix(open)?.split_once(close));
            let (step, after) = if let Some((name, after)) = quoted {
                (Step::Field(name.to_owned()), after)
            } else if let Some((index, after)) =
                bracketed.strip_prefix('[').and_then(|inside| inside.split_once(']'))
            {
                (if index.trim() == "*" { Step::All } else { Step::Index(index.trim().parse().ok()?) }, after)
            } else {
                let names = rest.strip_prefix('.')?;
                match names.split_at(names.find(['.', '[']).unwrap_or(names.len())) {
                    ("", _) => return None,
                    ("*", after) => (Step::All, after),
                    (name, after) => (Step::Field(name.to_owned()), after),
                }
            };
            steps.push(step);
            rest = after;
        }
        Some(Self { is_lax, steps })
    }

    /// Whether it leads to one value at most.
    pub(crate) fn is_definite(&self) -> bool {
        !self.steps.iter().any(|step| matches!(step, Step::All))
    }

    /// The text of each value that it leads to. None if `json` is not valid, or if a strict path is lost before its first `*`.
    pub(crate) fn find<'a>(&self, json: &'a str) -> Option<Vec<&'a str>> {
        let root = serde_json::from_str::<&RawValue>(json).ok()?.get();
        let (mut found, mut may_be_empty) = (vec![root], self.is_lax);
        for step in &self.steps {
            may_be_empty |= matches!(step, Step::All);
            found = found.into_iter().flat_map(|json| step.apply(json)).collect();
            if found.is_empty() && !may_be_empty {
                return None;
            }
        }
        Some(found)
    }
}

impl Step {
    pub(crate) fn apply<'a>(&self, json: &'a str) -> Vec<&'a str> {
        let fields = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap_or_default();
        let items = || serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
        let found = match self {
            Self::Field(name) => Vec::from_iter(fields().remove(name)),
            Self::Index(index) => Vec::from_iter(items().get(*index).copied()),
            Self::All if json.starts_with('[') => items(),
            Self::All => fields().into_values().collect(),
        };
        found.into_iter().map(RawValue::get).collect()
    }
}
