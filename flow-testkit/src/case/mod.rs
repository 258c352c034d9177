//! Test cases as data: a document or a script, given rows, and expected rows.

mod comparing;
mod given;
mod stand_ins;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use flow_core::{Error, Fallible, Result, Type};
use flow_spec::{Document, Registry};
use flow_sql::Script;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value as Json;

use crate::diff::diff_unordered;
use crate::{PipelineHarness, Runs, Scratch};

#[derive(Debug, thiserror::Error)]
enum CaseError {
    #[error("{} cases failed:\n{}", failures.len(), failures.join("\n"))]
    Several { failures: Vec<String> },
    #[error("cannot read {}: {source}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("{file}: case `{name}` needs either `expect` or `fails`")]
    NothingExpected { file: String, name: String },
    #[error("{file}: case `{name}` needs either `pipeline` or `script`")]
    NothingToRun { file: String, name: String },
    #[error("the input `{name}` must be a path inside the case's folder")]
    Outside { name: String },
    #[error("`{stream}`: {difference}")]
    Differs { stream: String, difference: String },
    #[error("the job should have failed, and did not")]
    DidNotFail,
    #[error("the job should have failed with {wanted}, and failed with status {status}: {error}")]
    FailedOtherwise { wanted: String, status: u8, error: Error },
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Parts {
    name: Option<String>,
    pipeline: Option<IgnoredAny>,
    /// Its text, or the path of a `.sql` file.
    script: Option<String>,
    /// Changes are always folded and decimals always exact, so a case may say so and need not.
    #[serde(rename = "changelog")]
    _changelog: Option<IgnoredAny>,
    #[serde(rename = "decimals")]
    _decimals: Option<IgnoredAny>,
    #[serde(default)]
    variables: BTreeMap<String, String>,
    #[serde(default)]
    given: BTreeMap<String, Json>,
    /// Whether the job is stopped after its input, so that time does not end with it.
    #[serde(default)]
    stop: bool,
    /// Whether only the columns that the expected rows name are compared.
    #[serde(default)]
    partial: bool,
    /// The content of files, for the real file connector.
    inputs: Option<BTreeMap<String, Json>>,
    #[serde(default)]
    expect: BTreeMap<String, Vec<Json>>,
    fails: Option<Failure>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Failure {
    status: Option<u8>,
    #[serde(default)]
    mentions: Vec<String>,
}

/// One case of `flow test`. `docs/testing.md` gives the format.
#[derive(Clone)]
pub struct Case {
    name: String,
    parts: Parts,
    tree: Document,
    folder: PathBuf,
}

flow_core::debug_by_name!(for Case);

impl Case {
    /// The cases of a YAML, JSON or YSON file: one, or a list. A `.jsonl` file has one a line.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        let (folder, file) = (path.parent().unwrap_or(Path::new("")), path.display().to_string());
        let trees = Document::load_list(path)?;
        let case = |(index, tree): (usize, Document)| {
            let parts: Parts = tree.with_exact_numbers().read_verbatim()?;
            let name = parts.name.clone().unwrap_or_else(|| format!("case {}", index + 1));
            if parts.expect.is_empty() == parts.fails.is_none() {
                return Err(Error::invalid(CaseError::NothingExpected { file: file.clone(), name }));
            }
            if parts.pipeline.is_some() == parts.script.is_some() {
                return Err(Error::invalid(CaseError::NothingToRun { file: file.clone(), name }));
            }
            Ok(Self { name, parts, tree: tree.relative_to(folder), folder: folder.to_owned() })
        };
        trees.into_iter().enumerate().map(case).collect()
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs it in `harness`. The error says how the outcome differs from the expected one.
    pub fn run(&self, registry: &Registry, harness: &PipelineHarness) -> Fallible {
        self.run_counting(registry, harness).map(drop)
    }

    /// The same, which also says how the job got to its end, unless it failed as the case expects. A case with no rows passes
    /// though no crash can come in its middle.
    #[doc(hidden)]
    pub fn run_counting(&self, registry: &Registry, harness: &PipelineHarness) -> Fallible<Option<Runs>> {
        let files = self.parts.inputs.as_ref().map(|inputs| self.lay_out(inputs)).transpose()?;
        let (folder, mut stand_ins) =
            (files.as_ref().map(|files| files.path("")), stand_ins::ForCase::new(&self.parts, &self.folder));
        let pipeline = match &self.parts.script {
            Some(script) => {
                let script = folder.into_iter().fold(self.script(script)?, Script::relative_to);
                script.compile_with(
                    registry,
                    &Vec::from_iter(self.parts.given.keys().cloned()),
                    &mut stand_ins,
                )
            }
            None => {
                let document = folder.into_iter().fold(self.document()?, Document::relative_to);
                stand_ins.watch(&document)?;
                document.compile_with(registry, &mut stand_ins)
            }
        };
        if pipeline.is_ok() {
            stand_ins.check_all_given_are_read()?;
        }
        let outcome = pipeline.and_then(|pipeline| {
            harness.clone().stopping_at_end(self.parts.stop).run_even_if_empty(pipeline)
        });
        match (outcome, &self.parts.fails) {
            (Ok(runs), None) => self.compare(&stand_ins).map(|()| Some(runs)),
            (Ok(_), Some(_)) => Err(CaseError::DidNotFail.into()),
            (Err(error), None) => Err(error.into()),
            (Err(error), Some(failure)) => failure.check(error).map(|()| None),
        }
    }

    /// Runs all the cases of a file, each in the harness for its number, and says how many there were. The error has
    /// all that failed.
    pub fn run_all(
        path: impl AsRef<Path>,
        registry: &Registry,
        harness: impl Fn(u64) -> PipelineHarness,
    ) -> Fallible<usize> {
        let cases = Self::load(path)?;
        let failure = |(number, case): (u64, &Self)| {
            case.run(registry, &harness(number)).err().map(|fault| format!("{}: {fault}", case.name()))
        };
        let failures: Vec<_> = (0..).zip(&cases).filter_map(failure).collect();
        if failures.is_empty() { Ok(cases.len()) } else { Err(CaseError::Several { failures }.into()) }
    }

    fn script(&self, text: &str) -> Result<Script> {
        let is_path = text.ends_with(".sql") && !text.contains(['\n', ';']);
        let script = if is_path {
            Script::load(self.folder.join(text))?
        } else {
            Script::new(text).relative_to(&self.folder)
        };
        Ok(self.parts.variables.iter().fold(script, |script, (name, value)| script.variable(name, value)))
    }

    fn document(&self) -> Result<Document> {
        let inline = self.tree.part("pipeline").unwrap_or_else(|| self.tree.clone());
        let document = inline
            .read_verbatim::<String>()
            .map_or(Ok(inline), |path| Document::load(self.folder.join(path)))?;
        Ok(self
            .parts
            .variables
            .iter()
            .fold(document, |document, (name, value)| document.variable(name, value)))
    }

    fn lay_out(&self, inputs: &BTreeMap<String, Json>) -> Fallible<Scratch> {
        let files = Scratch::new()?;
        for (name, content) in inputs {
            if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(CaseError::Outside { name: name.clone() }.into());
            }
            match (content, content["copy"].as_str().map(|path| self.folder.join(path))) {
                (_, Some(path)) => files
                    .write(name, std::fs::read(&path).map_err(|source| CaseError::Read { path, source })?),
                (Json::String(text), _) => files.write(name, text),
                (rows, _) => files.write(
                    name,
                    rows.as_array()
                        .map_or(std::slice::from_ref(rows), Vec::as_slice)
                        .iter()
                        .map(|row| format!("{row}\n"))
                        .collect::<String>(),
                ),
            }?;
        }
        Ok(files)
    }

    fn compare(&self, stand_ins: &stand_ins::ForCase<'_>) -> Fallible {
        for (stream, expected) in &self.parts.expect {
            let (schema, mut found) = stand_ins.rows_of(stream)?;
            if self.parts.partial && !expected.is_empty() {
                found.iter_mut().for_each(|row| comparing::keep_named(row, &Vec::from_iter(expected)));
            }
            let lines = |rows: &[Json]| {
                let text = |row| {
                    if self.parts.script.is_some() {
                        comparing::of_script(row, schema)
                    } else {
                        comparing::canonical(row, &Type::Struct(schema))
                    }
                    .to_string()
                };
                rows.iter().map(text).collect()
            };
            if let Some(difference) = diff_unordered(lines(expected), lines(&found)) {
                return Err(CaseError::Differs { stream: stream.clone(), difference }.into());
            }
        }
        Ok(())
    }
}

impl Failure {
    fn check(&self, error: Error) -> Fallible {
        let (status, message) = (error.kind().exit_status(), error.to_string());
        let wanted = match (self.status, self.mentions.iter().find(|text| !message.contains(*text))) {
            (Some(wanted), _) if wanted != status => format!("status {wanted}"),
            (_, Some(missing)) => format!("{missing:?} in its message"),
            _ => return Ok(()),
        };
        Err(CaseError::FailedOtherwise { wanted, status, error }.into())
    }
}
