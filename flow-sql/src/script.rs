//! A script: read, and not yet checked.

use std::io::Read;
use std::path::{Path, PathBuf};

use flow_core::{Fallible, Result, Schema};
use flow_options::engine::{Cursor, Fault, Node, Place, Scalar, Variables};
use flow_plan::Registry;
use flow_plan::engine::{Operator, Plan, StandIns};
use flow_runtime::Pipeline;

use crate::catalog::Catalog;
use crate::connectors::{self, Surroundings};
use crate::error::{ScriptError, invalid};
use crate::job::Job;
use crate::limits::{BYTES, with_room};
use crate::syntax::{self, Action, Setting};

/// Statements of Flink's SQL. All of its queries make one job.
///
/// Errors about one have a [`PlacedError`](flow_options::PlacedError) as their cause.
#[derive(Clone)]
pub struct Script {
    text: String,
    file: Option<String>,
    variables: Variables,
    base: PathBuf,
}

flow_core::debug_by_name!(for Script);

impl Script {
    /// Reads a file. The job is named after it, and relative paths start at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, file) = (path.as_ref(), path.as_ref().display().to_string());
        let text = read(path).map_err(|fault| Place::default().fault(fault).in_file(Some(&file)))?;
        Ok(Self { file: Some(file), ..Self::new(text) }.relative_to(path.parent().unwrap_or(Path::new(""))))
    }

    /// Takes text. The job is named `script`.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), file: None, variables: Variables::new(), base: PathBuf::new() }
    }

    /// Makes relative paths start at `folder`.
    #[must_use]
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// Gives `${name}` in options a value, in place of the environment's.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Checks it and builds its pipeline. No source or sink is touched until that runs. `filesystem` and `kafka` must be in `registry`,
    /// as they are in `flow_cli::connectors()`.
    pub fn compile(&self, registry: &Registry) -> Result<Pipeline> {
        self.with_plan(registry, None, |plan, registry| Ok(plan.lower(registry, None)?))
    }

    /// Checks it and describes its steps, with a mark on each whose state has no bound.
    pub fn explain(&self, registry: &Registry) -> Result<String> {
        self.with_plan(registry, None, |plan, registry| {
            Ok(plan.lower(registry, None).map(|_| plan.explain())?)
        })
    }

    /// Checks it and lists the tables that it reads or writes: `source` or `sink`, the name, and the columns that it uses.
    #[doc(hidden)]
    pub fn tables(&self, registry: &Registry) -> Result<Vec<(&'static str, String, Schema)>> {
        self.with_plan(registry, None, |plan, registry| {
            plan.lower(registry, None)?;
            let role = |operator: &Operator| match operator {
                Operator::Source(_) => Some("source"),
                Operator::Sink(_) => Some("sink"),
                _ => None,
            };
            Ok(plan
                .nodes()
                .iter()
                .filter_map(|node| Some((role(&node.operator)?, node.site.step.clone(), node.schema)))
                .collect())
        })
    }

    /// The tables that are `given` have all their columns by name, whatever their connector.
    #[doc(hidden)]
    pub fn compile_with(
        &self,
        registry: &Registry,
        given: &[String],
        stand_ins: &mut dyn StandIns,
    ) -> Result<Pipeline> {
        self.with_plan(registry, Some(given), |plan, registry| Ok(plan.lower(registry, Some(stand_ins))?))
    }

    /// What tells it from other scripts, without the options that may differ between machines or hold a secret.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> Result<String> {
        with_room(self.file.as_deref(), || {
            let mut parts = Vec::new();
            for statement in syntax::statements(&mut syntax::parser(&self.text)?)? {
                let options =
                    if let Action::CreateTable(table) = &statement.action { &table.options[..] } else { &[] };
                let mut tokens = statement.text.rest().iter();
                while let Some(token) = tokens.next() {
                    parts.push(token.to_string());
                    if let Some(option) = options.iter().find(|option| option.at == token.at) {
                        tokens.nth(1);
                        parts.extend(self.identifying(option));
                    }
                }
            }
            Ok(parts.join(" "))
        })
    }

    fn identifying(&self, Setting { at, key, value }: &Setting) -> Option<String> {
        let node = Node::scalar(*at, Scalar::Text, value);
        let is_local =
            key.starts_with("properties.") || ["password", "rows-per-second"].contains(&key.as_str());
        Cursor { node: &node, variables: Some(&self.variables) }
            .text()
            .ok()
            .filter(|_| !is_local)
            .map(Into::into)
    }

    fn name(&self) -> String {
        let stem = self.file.as_ref().and_then(|file| Path::new(file).file_stem());
        stem.map_or("script".to_owned(), |stem| stem.to_string_lossy().into_owned())
    }

    fn with_plan<T: Send>(
        &self,
        registry: &Registry,
        given: Option<&[String]>,
        then: impl FnOnce(&Plan, &Registry) -> Fallible<T> + Send,
    ) -> Result<T> {
        with_room(self.file.as_deref(), || {
            let (mut catalog, mut job) = (Catalog::new(registry.sql_functions()), Job::default());
            for statement in syntax::statements(&mut syntax::parser(&self.text)?)? {
                job.execute(&statement.action, || statement.text.to_string(), &mut catalog)
                    .map_err(|fault| statement.at.fault(fault))?;
            }
            if job.logical.outputs.is_empty() {
                return Err(invalid(
                    Place::default(),
                    "the script",
                    "has no INSERT and no SELECT, so there is nothing to run",
                ));
            }
            let (registry, mut plan) = (&connectors::with_own(registry), Plan::new(&self.name()));
            job.build(
                &mut plan,
                &catalog,
                &Surroundings { registry, variables: self.variables.clone().into(), base: &self.base, given },
            )?;
            then(&plan, registry)
        })
    }
}

/// The text of a script's file.
pub(crate) fn read(path: &Path) -> Fallible<String> {
    read_from(std::fs::File::open(path).map_err(|source| ScriptError::Read { source })?)
}

pub(crate) fn read_from(input: impl Read) -> Fallible<String> {
    let mut bytes = Vec::new();
    let size = input.take(BYTES.1 as u64 + 1).read_to_end(&mut bytes);
    BYTES.check(size.map_err(|source| ScriptError::Read { source })?, Place::default())?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        Err(Fault::expected("text in UTF-8 or UTF-16", "another encoding").into())
    } else {
        Ok(text.into_owned())
    }
}
