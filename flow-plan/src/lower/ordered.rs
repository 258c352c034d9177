//! The nodes that go through each key's rows in time order: patterns, rules, and `dedupe`.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use flow_cep::{Match, PatternOperator, RuleMatch, RulesOperator};
use flow_core::{BadRow, Computation, FromValue, Key, LATE, Row, Schema, Setup, Span, Upgrade, Value};
use flow_operators::Dedupe;
use flow_runtime::Stream;

use super::keys::KeyMaker;
use super::upgrades::{change_of_columns, conform};
use super::{Lowered, rows_beside};
use crate::keying::Keying;
use crate::matching::Summary;
use crate::operator::{Matching, Rules};
use crate::plan::Node;

/// Declares that a step stores whole rows of `schema`. `rewrite` adds their conversion to an upgrade.
fn declare_input<C: Computation>(
    setup: &mut Setup<C>,
    schema: Schema,
    rewrite: impl Fn(Upgrade) -> Upgrade + Send + Sync + 'static,
) {
    setup.setting("input", schema);
    setup.upgrade("input", move |stored| {
        change_of_columns(Schema::from_displayed(stored)?, schema).map(Upgrade::new).map(&rewrite)
    });
}

pub(super) fn dedupe(node: &Node, inputs: &[Stream<Row>], key: &Keying, within: Span) -> Lowered {
    let (key_maker, key) = (KeyMaker::of(key), key.schema);
    let (rows, errors) = key_maker.all_keyed(node, inputs);
    let (schema, fine_time) = (node.schema, node.fine_time_of_inputs());
    let passed = rows.process(&node.site.step, move |setup| {
        setup.setting("key", key);
        key_maker.declare(setup);
        declare_input(setup, schema, move |upgrade| {
            Dedupe::<Key, Row>::upgrade_records(upgrade, conform(schema))
        });
        let dedupe = Dedupe::new(setup, within)?;
        Ok(match fine_time.clone() {
            Some(time) => dedupe.ordered_by_nanos(move |row| time.nanos_of(row)),
            None => dedupe,
        })
    });
    Lowered { rows: (*passed).clone(), errors, sides: Some(rows_beside(Rc::new(passed))) }
}

pub(super) fn pattern(
    node: &Node,
    inputs: &[Stream<Row>],
    matching: &Matching,
    is_read: impl Fn(&str) -> bool,
) -> Lowered {
    type Operator = PatternOperator<Key, Row, Summary>;
    let (key_maker, key) = (KeyMaker::of(&matching.key), matching.key.schema);
    let (rows, mut errors) = key_maker.all_keyed(node, inputs);
    let (schema, fine_time) = (node.inputs[0].schema, node.fine_time_of_inputs());
    let (pattern, folds) = (matching.pattern.clone(), matching.folds.clone());
    let domain = matching.domain;
    let matches = Rc::new(rows.process(&node.site.step, move |setup| {
        setup.setting("key", key);
        key_maker.declare(setup);
        declare_input(setup, schema, move |upgrade| Operator::upgrade_records(upgrade, conform(schema)));
        folds.declare("aggregates in conditions", setup);
        match fine_time.clone() {
            Some(time) => Operator::ordered_by_nanos(setup, pattern.clone(), move |row| time.nanos_of(row)),
            None => Operator::new(setup, pattern.clone(), domain),
        }
    }));
    errors.push(matches.errors());

    let select = Arc::new(matching.select.clone());
    let mut selected = |matches: &Stream<Match<Row>>| -> Stream<Row> {
        let select = select.clone();
        let rows = matches.try_filter_map(&node.site.step, move |found, _| select.row(&found).map(Some));
        errors.push(rows.errors());
        rows.into()
    };
    let rows = selected(&matches);
    // `select` may fail for a partial match, which must not matter while nobody wants those.
    let wanted = ["timeouts", "dropped"].into_iter().filter(|output| is_read(output));
    let partial: BTreeMap<_, _> =
        wanted.map(|output| (output, selected(&matches.side_output(output)))).collect();
    let sides =
        move |output: &str, _| partial.get(output).cloned().unwrap_or_else(|| matches.side_output(output));
    Lowered { rows, errors, sides: Some(Rc::new(sides)) }
}

pub(super) fn rules(node: &Node, inputs: &[Stream<Row>], rules: &Rules) -> Lowered {
    type Operator = RulesOperator<Key, Row, String, Row, Summary>;
    let (events, changes) = (&inputs[..inputs.len() - 1], &inputs[inputs.len() - 1]);
    let (key_maker, key) = (KeyMaker::of(&rules.key), rules.key.schema);
    let (rows, mut errors) = key_maker.all_keyed(node, events);
    let (schema, fine_time) = (node.inputs[0].schema, node.fine_time_of_inputs());
    let (compiler, [id, rule]) = (rules.compiler.clone(), rules.columns);
    let changes = changes.map(move |change| {
        let rule = match &change.values()[rule] {
            Value::Json(json) if &**json != "null" => Some(compiler.respell(json)),
            _ => None,
        };
        // The operator refuses an empty id, and so a null one.
        (<&str>::from_value(&change.values()[id]).unwrap_or_default().to_owned(), rule)
    });
    let compiler = rules.compiler.clone();
    let matches = rows.with_broadcast(Operator::STATE, &changes).process(&node.site.step, move |setup| {
        setup.setting("key", key);
        key_maker.declare(setup);
        declare_input(setup, schema, move |upgrade| Operator::upgrade_records(upgrade, conform(schema)));
        let compiler = compiler.clone();
        let compile =
            move |json: &String| compiler.compile(json).map_err(|error| BadRow::new("", error, json).into());
        match fine_time.clone() {
            Some(time) => Operator::ordered_by_nanos(setup, compile, move |row| time.nanos_of(row)),
            None => Operator::new(setup, compile),
        }
    });
    errors.push(matches.errors());
    let schema = node.schema;
    let as_row = move |found: RuleMatch<Row>| {
        Row::of_values(schema, [found.rule.into(), Value::Json(found.value.to_string().into())])
    };
    let rows = matches.map(as_row);
    let sides = move |output: &str, _| match output {
        LATE => matches.side_output(output),
        _ => matches.side_output(output).map(as_row),
    };
    Lowered { rows, errors, sides: Some(Rc::new(sides)) }
}
