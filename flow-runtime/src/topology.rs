//! A pipeline as people see it: its named steps, and which reads which.

use std::fmt::Write;

/// What a named step does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum StepKind {
    /// It reads records.
    Source,
    /// It makes records from those of other steps.
    Computation,
    /// It writes records.
    Sink,
}

impl StepKind {
    /// The word for it in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Computation => "computation",
            Self::Sink => "sink",
        }
    }
}

/// An output of a step: its main one, unless named.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[doc(hidden)]
pub struct Outlet {
    pub step: usize,
    pub output: Option<String>,
}

/// Where the records of a stream last left a named step.
#[derive(Clone)]
pub(crate) struct Origin {
    outlet: Outlet,
    stage: usize,
}

impl Origin {
    pub(crate) fn of_output(&self, name: &str) -> Self {
        Self { outlet: Outlet { output: Some(name.to_owned()), ..self.outlet }, ..*self }
    }
}

#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) name: String,
    pub(crate) kind: StepKind,
    pub(crate) inputs: Vec<Outlet>,
    /// The stages whose output is the step's own.
    pub(crate) last_stages: Vec<usize>,
}

/// One named part of a chain. Parts of one name are one step, as a document's `where`, `window` and `select` are.
pub(crate) struct Stage {
    pub(crate) number: usize,
    /// For each input, whether it comes from another step.
    pub(crate) is_entry: Vec<bool>,
    /// Those of its main output.
    pub(crate) origins: Vec<Origin>,
}

#[derive(Clone, Default)]
pub(crate) struct Topology {
    pub(crate) steps: Vec<Step>,
    stages: usize,
}

impl Topology {
    pub(crate) fn add(&mut self, name: &str, kind: StepKind, inputs: &[&[Origin]]) -> Stage {
        let step =
            self.steps.iter().position(|step| (step.kind, &*step.name) == (kind, name)).unwrap_or_else(
                || {
                    self.steps.push(Step {
                        name: name.to_owned(),
                        kind,
                        inputs: Vec::new(),
                        last_stages: Vec::new(),
                    });
                    self.steps.len() - 1
                },
            );
        let (number, own) = (self.new_stage(), &mut self.steps[step]);
        let is_entry: Vec<_> =
            inputs.iter().map(|input| input.iter().any(|from| from.outlet.step != step)).collect();
        if let [[from]] = inputs
            && from.outlet.step == step
            && from.outlet.output.is_some()
        {
            // It only converts a side output.
            return Stage { number, is_entry, origins: vec![from.clone()] };
        }
        for from in inputs.iter().copied().flatten() {
            if from.outlet.step == step {
                own.last_stages.retain(|&stage| stage != from.stage);
            } else if !own.inputs.contains(&from.outlet) {
                own.inputs.push(from.outlet.clone());
            }
        }
        own.last_stages.push(number);
        Stage {
            number,
            is_entry,
            origins: vec![Origin { outlet: Outlet { step, output: None }, stage: number }],
        }
    }

    /// A stage that belongs to no step, and passes its inputs on.
    pub(crate) fn add_unnamed(&mut self, inputs: &[&[Origin]]) -> Stage {
        Stage { number: self.new_stage(), is_entry: vec![false; inputs.len()], origins: inputs.concat() }
    }

    fn new_stage(&mut self) -> usize {
        self.stages += 1;
        self.stages
    }

    pub(crate) fn to_mermaid(&self) -> String {
        let mut chart = "flowchart LR\n".to_owned();
        for (index, step) in self.steps.iter().enumerate() {
            let (open, close) = match step.kind {
                StepKind::Source => ("([", "])"),
                StepKind::Computation => ("[", "]"),
                StepKind::Sink => ("[(", ")]"),
            };
            let _ = writeln!(chart, "    step{index}{open}{}{close}", quoted(&step.name));
        }
        for (index, step) in self.steps.iter().enumerate() {
            for Outlet { step: from, output } in &step.inputs {
                let arrow =
                    output.as_ref().map_or("-->".to_owned(), |name| format!("-.->|{}|", quoted(name)));
                let _ = writeln!(chart, "    step{from} {arrow} step{index}");
            }
        }
        chart
    }
}

/// Mermaid reads HTML and Markdown even between quotes.
fn quoted(name: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " -_.".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}
