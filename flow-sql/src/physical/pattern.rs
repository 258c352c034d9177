//! `MATCH_RECOGNIZE`, on the matcher of `flow-cep`.

use flow_cep::{Follow, Repeat, Step};
use flow_core::{Fallible, Row, Span};
use flow_options::engine::Place;
use flow_plan::engine::{Fold, Folds, Lookback, MatchSelect, Matching, Note, Operator, Setting, Summary};

use super::{Builder, Field, Role, Rows};
use crate::logical::{Measure, Pattern, Term};
use crate::syntax::Variable;

impl Builder<'_> {
    pub(super) fn pattern(&mut self, rows: Rows, pattern: &Pattern, at: Place) -> Fallible<Rows> {
        let (rows, domain) = self.timed_inserts(rows, pattern.time, "a pattern", at)?;
        let step = self.name_with_state("pattern", &pattern.partition, &[&rows]);
        let rows = self.for_state(rows, &step, at)?;
        let placed = |term: &Term| Fallible::Ok(term.with(rows.placed(&term.expr)?));
        let lookbacks = |all: &[Lookback]| {
            let placed = |lookback: &Lookback| match lookback {
                Lookback::Last { step, column } => {
                    Ok(Lookback::Last { step: step.clone(), column: rows.position(*column)? })
                }
                other => Ok(other.clone()),
            };
            all.iter().map(placed).collect::<Fallible<Vec<_>>>()
        };
        let folds = |all: &[(Option<String>, Measure)]| {
            let fold = |(step, measure): &(Option<String>, _)| {
                self.aggregator(&rows, measure).map(|(aggregator, formula)| Fold {
                    step: step.clone(),
                    aggregator,
                    formula,
                })
            };
            all.iter().map(fold).collect::<Fallible<Vec<_>>>()
        };

        let (running, kept_up) = (Folds::default(), folds(&pattern.running)?);
        let mut builder = running
            .builder()
            .after_match(pattern.after_match.clone())
            .max_partial_matches(pattern.most_partial_matches);
        for (position, (variable, condition)) in pattern.steps.iter().enumerate() {
            let mut step = quantified(variable);
            if let Some((term, own)) = condition {
                step = step.condition(running.condition(self.formula(&placed(term)?), lookbacks(own)?));
            }
            builder = builder.then(if position > 0 { step.follow(Follow::Next) } else { step });
        }
        let built =
            pattern.within.into_iter().fold(builder, |builder, within| builder.within(within)).build()?;
        let described = kept_up
            .iter()
            .map(|fold| format!("{} of {}", fold.aggregator.sql, fold.step.as_deref().unwrap_or("all")));
        // Stored rows are found by their columns' names, so this says what those mean.
        let computed =
            rows.fields.iter().map(|field| &field.meaning).filter(|meaning| meaning.contains('(')).cloned();
        let described = described.chain(computed).collect::<Vec<_>>().join(", ");
        running.set(kept_up);

        let partition = rows.in_order(&pattern.partition);
        let mut fields = partition
            .iter()
            .map(|&id| Ok(Field { role: Role::Plain, ..rows.field(id)?.clone() }))
            .collect::<Fallible<Vec<_>>>()?;
        for (id, term) in &pattern.measures {
            let role =
                if pattern.times.contains(id) { Role::EventTime(Some(Span::ZERO)) } else { Role::Plain };
            fields.push(Field {
                value: placed(term)?,
                ..Field::new(*id, format!("{step}.{}", self.columns.name(*id)), role)
            });
        }
        let schema = self.schema(&fields, false)?;
        let projection = self.projection(schema, fields.iter().map(|field| field.value.clone()))?;
        let select = MatchSelect {
            projection,
            lookbacks: lookbacks(&pattern.lookbacks)?,
            folds: folds(&pattern.folds)?,
        };
        let variables: Vec<_> = pattern.steps.iter().map(|(variable, _)| &*variable.name.value).collect();
        let note = Note {
            text: format!("{}{}", variables.join(" "), self.by(&partition)),
            grows_with: pattern.within.is_none().then_some("partial matches, with no WITHIN to end them"),
        };
        let matching = Matching {
            pattern: built,
            key: self.keying(&rows, &partition)?,
            folds: Setting { value: described.clone(), shown: described },
            select,
            domain,
        };
        let relation =
            self.add(&step, at, vec![rows.relation.clone()], Operator::Pattern(Box::new(matching)), schema)?;
        self.plan.note(&relation, note);
        Ok(Rows::after(&[rows], relation, fields, step))
    }
}

fn quantified(Variable { name, least, most, is_reluctant }: &Variable) -> Step<Row, Summary> {
    let step = Step::new(&name.value);
    let step = if *least == 0 { step.optional() } else { step };
    let repeated = match *most {
        Some(1) if *least <= 1 => return step,
        Some(most) => step.between((*least).max(1), most),
        None => step.at_least((*least).max(1)),
    };
    let repeated = repeated.repeat(Repeat::Consecutive);
    if *is_reluctant || *most == Some(*least) { repeated } else { repeated.greedy() }
}
