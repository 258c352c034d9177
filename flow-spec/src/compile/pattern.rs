//! `pattern`.

use flow_cep::{PatternError, PatternModel};
use flow_plan::engine::{Folds, MatchSelect, Matching, Node, Operator, Relation};

use super::Compiler;
use super::computation::{Keyed, Step};
use super::lineage::Stores;
use super::pattern_scope::PatternScope;
use crate::DocumentError;
use crate::error::{Checked, Place};
use crate::tree::{Cursor, Located};

/// What compiling a pattern's conditions may fail with.
struct Failure(DocumentError);

impl From<PatternError> for Failure {
    fn from(error: PatternError) -> Self {
        Self(Place::default().fault(error))
    }
}

impl Compiler<'_> {
    pub(super) fn pattern(&mut self, step: &mut Step<'_>, node: Cursor<'_>) -> Checked<Relation> {
        let model = node.read::<PatternModel<Located>>()?;
        let Keyed { inputs, key, schema: input, .. } = self.keyed(step)?;
        let (steps, sql) = (model.step_names(), step.sql);

        let (mut in_conditions, folds) = (PatternScope::new(sql, &steps, input, None), Folds::default());
        let compile = |text: &Located| {
            let formula = sql.condition(text, &mut in_conditions).map_err(Failure)?;
            Ok::<_, Failure>(folds.condition(formula, std::mem::take(&mut in_conditions.lookbacks)))
        };
        let builder =
            model.add_to(folds.builder(), compile).map_err(|Failure(error)| error.or_at(node.node.place))?;
        let pattern = builder.max_partial_matches(self.limits.partial_matches).build();
        let pattern = pattern.map_err(|error| culprit(node, &error).unwrap_or(node).fault(error))?;
        let kept_up: Vec<_> = in_conditions.folds.iter().map(|fold| fold.aggregator.sql.clone()).collect();
        folds.set(in_conditions.folds);
        step.stores = Stores::Rows;

        let mut in_select = PatternScope::new(sql, &steps, input, Some(&key));
        let projection = sql.projection(step.node, &mut in_select)?;
        let schema = projection.schema;
        let select = MatchSelect { projection, lookbacks: in_select.lookbacks, folds: in_select.folds };
        let operator = Operator::Pattern(Box::new(Matching {
            pattern,
            key,
            folds: sql.setting(&kept_up, ", "),
            select,
            domain: flow_core::TimeDomain::EventTime,
        }));
        let matches = self.plan.add(Node { site: step.site.clone(), inputs, operator, schema });
        for (output, schema) in [("late", input), ("timeouts", schema), ("dropped", schema)] {
            self.streams.add_side(&step.site, output, schema, &matches);
        }
        Ok(matches)
    }
}

/// The step that an error is about.
fn culprit<'a>(parent: Cursor<'a>, error: &PatternError) -> Option<Cursor<'a>> {
    let PatternError::Step { step: name, .. } = error else {
        return parent.get("after_match").filter(|_| matches!(error, PatternError::UnknownStep { .. }));
    };
    let is_named =
        |step: Cursor<'_>| step.get("name").is_some_and(|own| own.text().is_ok_and(|own| own == *name));
    let steps = parent.get("steps").or(parent.get("group"))?.items();
    steps.into_iter().rev().find_map(|step| if is_named(step) { Some(step) } else { culprit(step, error) })
}
