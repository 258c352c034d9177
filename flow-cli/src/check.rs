//! `flow check`.

use std::path::{Path, PathBuf};

use flow_core::{Error, Result};
use flow_runtime::{Finding, Location, RunOptions, Verdict};
use flow_spec::engine::RuleVerdict;
use flow_spec::{Document, Registry};

use crate::arguments::Check;
use crate::console::{print, tell};
use crate::program::Program;
use crate::run::starting;

#[derive(Debug, thiserror::Error)]
#[error("a run on these checkpoints would be refused; the lines that start with `refused` say why")]
struct WouldBeRefused;

#[derive(Debug, thiserror::Error)]
enum RulesError {
    #[error("only a document can have `rules`, and this is a script")]
    Script,
    #[error("{} has no rule", file.display())]
    Empty { file: PathBuf },
    #[error("{refused} of {all} rules would be refused")]
    Refused { refused: usize, all: usize },
}

pub(crate) fn check(arguments: &Check, registry: &Registry) -> Result<()> {
    let program = Program::load(&arguments.job)?;
    if let Some(file) = &arguments.rules {
        let Program::Document(document) = &program else { return Err(Error::invalid(RulesError::Script)) };
        return report_rules(file, &document.check_rules(registry, file, arguments.computation.as_deref())?);
    }
    if let Some(url) = &arguments.checkpoints {
        let options =
            starting(RunOptions::new(Location::parse(url)?), &arguments.start, program.fingerprint()?)?;
        return report(&program.compile(registry)?.dry_run(&options)?);
    }
    match &program {
        Program::Script(script) => script
            .tables(registry)?
            .iter()
            .try_for_each(|(role, name, schema)| print(format_args!("{role} {name}: {schema}")))?,
        Program::Document(document) => outline(document, registry)?,
    }
    tell(format_args!("{} is valid", arguments.job.display()));
    Ok(())
}

fn report_rules(file: &Path, verdicts: &[RuleVerdict]) -> Result<()> {
    let printed =
        verdicts.iter().try_for_each(
            |RuleVerdict { computation, place, id, removes, refusal }| match refusal {
                Some(cause) => print(format_args!("refused  {place}: `{id}` in `{computation}`: {cause}")),
                None => print(format_args!(
                    "{:8} {place}: `{id}` in `{computation}`",
                    if *removes { "removes" } else { "ok" }
                )),
            },
        );
    match (verdicts.iter().filter(|verdict| verdict.refusal.is_some()).count(), verdicts.len()) {
        (_, 0) => Err(Error::invalid(RulesError::Empty { file: file.to_owned() })),
        (0, _) => printed,
        (refused, all) => Err(Error::invalid(RulesError::Refused { refused, all })),
    }
}

fn outline(document: &Document, registry: &Registry) -> Result<()> {
    if !document.is_ytsaurus_spec() {
        document.compile(registry)?;
    }
    let outline = document.outline(registry)?;
    for (name, schema) in outline.streams() {
        print(format_args!(
            "stream {name}: {}",
            schema.map_or_else(|| "no schema given".to_owned(), |schema| schema.to_string())
        ))?;
    }
    for computation in outline.computations() {
        let key = Some(computation.key())
            .filter(|key| !key.is_empty())
            .map(|key| format!(", key {key}"))
            .unwrap_or_default();
        print(format_args!(
            "computation {}: [{}] -> [{}]{key}",
            computation.name(),
            computation.inputs().join(", "),
            computation.outputs().join(", ")
        ))?;
    }

    Ok(())
}

pub(crate) fn report(findings: &[Finding]) -> Result<()> {
    let rows = findings
        .iter()
        .map(|Finding { verdict, name, detail, .. }| [format!("{verdict:7}"), name.clone(), detail.clone()]);
    let printed = crate::table::aligned(rows).into_iter().try_for_each(print);
    // The status must tell of a refusal even if nobody reads on.
    if findings.iter().any(|finding| finding.verdict == Verdict::Refused) {
        return Err(Error::invalid(WouldBeRefused));
    }
    tell("a run on these checkpoints would start; nothing was claimed or written");
    printed
}
