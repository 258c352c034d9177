//! Tries a file of rules against a document, for `flow check`.

use std::path::Path;

use flow_core::{Error, Result};
use flow_plan::Registry;
use flow_plan::engine::{EmptyStandIns, Operator, Rules};

use crate::Document;
use crate::error::Fault;

#[derive(Debug, thiserror::Error)]
#[error("the document has no computation with `rules`, so there is nothing to try them against")]
struct NoRules;

/// What one computation says of one change.
#[doc(hidden)]
pub struct RuleVerdict {
    pub computation: String,
    /// The file and the line.
    pub place: String,
    pub id: String,
    pub removes: bool,
    pub refusal: Option<String>,
}

impl Document {
    /// Tries each change in `file` against the computation `only`, or else against each that has `rules`.
    #[doc(hidden)]
    pub fn check_rules(
        &self,
        registry: &Registry,
        file: &Path,
        only: Option<&str>,
    ) -> Result<Vec<RuleVerdict>> {
        let (_, plan) = self.build(registry, Some(&mut EmptyStandIns))?;
        let mut steps = Vec::new();
        for node in plan.nodes() {
            if let Operator::Rules(rules) = &node.operator {
                steps.push((node.site.step.as_str(), &**rules));
            }
        }
        match only {
            _ if steps.is_empty() => return Err(Error::invalid(NoRules)),
            Some(only) if steps.iter().all(|(name, _)| *name != only) => {
                let known = steps.iter().map(|(name, _)| name);
                return Err(Error::invalid(Fault::unknown("computation with `rules` named", only, known)));
            }
            _ => steps.retain(|(name, _)| only.is_none_or(|only| only == *name)),
        }
        let changes = Self::load_list(file)?;
        changes
            .iter()
            .flat_map(|change| steps.iter().map(move |step| change.verdict_of(*step, file)))
            .collect()
    }

    fn verdict_of(&self, (computation, rules): (&str, &Rules), file: &Path) -> Result<RuleVerdict> {
        let change = self.cursor().verbatim();
        let id = self.checked(change.require("id").and_then(|id| id.read::<String>()))?;
        let rule = self.part("rule").map(|rule| rule.to_json()).filter(|rule| !rule.is_null());
        // In a job, a misspelt key would remove the rule.
        let has_key = change.entries().into_iter().flatten().any(|entry| entry.key == "rule");
        let refusal = match &rule {
            Some(rule) => rules.compiler.compile(&rule.to_string()).err().map(|error| error.to_string()),
            None => {
                (!has_key).then(|| "it has no `rule`; to remove the rule, write `rule` as null".to_owned())
            }
        };
        let place = format!("{}:{}", file.display(), change.node.place.line);
        let refusal = flow_cep::check_rule_id(&id).err().map(|error| error.to_string()).or(refusal);
        Ok(RuleVerdict { computation: computation.to_owned(), place, id, removes: rule.is_none(), refusal })
    }
}
