//! `pattern`.

use flow_cep::{Pattern, PatternError, PatternModel};
use flow_core::{Row, Schema};
use flow_plan::engine::{Folds, Keying, MatchSelect, Matching, Node, Operator, Relation, Summary};

use super::Compiler;
use super::computation::{Keyed, Step};
use super::lineage::Stores;
use super::pattern_scope::PatternScope;
use super::sql::Sql;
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

/// A `pattern` and its `select`, compiled.
pub(super) struct Compiled {
    pub(super) pattern: Pattern<Row, Summary>,
    /// The aggregates that its partial matches keep up.
    pub(super) kept_up: Vec<String>,
    pub(super) select: MatchSelect,
}

impl Sql<'_> {
    /// Compiles the `pattern` and the `select` of `owner`, which is a computation or a rule.
    pub(super) fn pattern(
        self,
        owner: Cursor<'_>,
        input: Schema,
        key: &Keying,
        limit: usize,
    ) -> Checked<Compiled> {
        let node = owner.require("pattern")?;
        let model = node.read::<PatternModel<Located>>()?;
        let steps = model.step_names();
        let (mut in_conditions, folds) = (PatternScope::new(self, &steps, input, None), Folds::default());
        let compile = |text: &Located| {
            let formula = self.condition(text, &mut in_conditions).map_err(Failure)?;
            let condition = folds.condition(formula, std::mem::take(&mut in_conditions.lookbacks));
            Ok::<_, Failure>(condition.labelled(&text.text))
        };
        let builder =
            model.add_to(folds.builder(), compile).map_err(|Failure(error)| error.or_at(node.node.place))?;
        let pattern = builder.max_partial_matches(limit).build();
        let pattern = pattern.map_err(|error| culprit(node, &error).unwrap_or(node).fault(error))?;
        let kept_up = in_conditions.folds.iter().map(|fold| fold.aggregator.sql.clone()).collect();
        folds.set(in_conditions.folds);

        let mut in_select = PatternScope::new(self, &steps, input, Some(key));
        let projection = self.projection(owner, &mut in_select)?;
        let select = MatchSelect { projection, lookbacks: in_select.lookbacks, folds: in_select.folds };
        Ok(Compiled { pattern, kept_up, select })
    }
}

impl Compiler<'_> {
    pub(super) fn pattern(&mut self, step: &mut Step<'_>) -> Checked<Relation> {
        let Keyed { inputs, key, schema: input, .. } = self.keyed(step)?;
        let Compiled { pattern, kept_up, select } =
            step.sql.pattern(step.node, input, &key, self.limits.partial_matches)?;
        let (schema, folds) = (select.projection.schema, step.sql.setting(&kept_up, ", "));
        let matching = Matching { pattern, key, folds, select, domain: flow_core::TimeDomain::EventTime };
        Ok(self.add_matching(step, inputs, Operator::Pattern(Box::new(matching)), schema))
    }

    /// Adds a node that matches patterns, and its other streams.
    pub(super) fn add_matching(
        &mut self,
        step: &mut Step<'_>,
        inputs: Vec<Relation>,
        operator: Operator,
        schema: Schema,
    ) -> Relation {
        let input = inputs[0].schema;
        step.stores = Stores::Rows;
        let matches = self.plan.add(Node { site: step.site.clone(), inputs, operator, schema });
        for (output, schema) in [("late", input), ("timeouts", schema), ("dropped", schema)] {
            self.streams.add_side(&step.site, output, schema, &matches);
        }
        matches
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
