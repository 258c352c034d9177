//! `flow check`.

use flow_core::{Error, Result};
use flow_runtime::{Finding, Location, RunOptions, Verdict};
use flow_spec::{Document, Registry};

use crate::arguments::Check;
use crate::console::{print, tell};
use crate::program::Program;
use crate::run::starting;

#[derive(Debug, thiserror::Error)]
#[error("a run on these checkpoints would be refused; the lines that start with `refused` say why")]
struct WouldBeRefused;

pub(crate) fn check(arguments: &Check, registry: &Registry) -> Result<()> {
    let program = Program::load(&arguments.job)?;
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
    let width = findings.iter().map(|finding| finding.name.chars().count()).max().unwrap_or(0);
    let printed = findings.iter().try_for_each(|Finding { verdict, name, detail, .. }| {
        print(format_args!("{verdict:8} {name:width$}  {detail}"))
    });
    // The status must tell of a refusal even if nobody reads on.
    if findings.iter().any(|finding| finding.verdict == Verdict::Refused) {
        return Err(Error::invalid(WouldBeRefused));
    }
    tell("a run on these checkpoints would start; nothing was claimed or written");
    printed
}
