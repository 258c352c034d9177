//! The streams that steps have produced so far, by name.

use flow_core::{BadRow, Schema};
use flow_plan::engine::{Node, Operator, Plan, Relation, Site};

#[derive(Default)]
pub(super) struct Streams(Vec<Named>);

struct Named {
    name: String,
    schema: Schema,
    /// Reading a step's other outputs changes what the step does, so one joins the plan only once something reads it.
    unread: Option<Node>,
    rows: Option<Relation>,
    /// Whether it is a main stream, or is read.
    is_listed: bool,
}

impl Streams {
    /// Adds another name for a step's main stream.
    pub(super) fn add_alias(&mut self, name: String, rows: Relation) {
        self.0.push(Named { name, schema: rows.schema, unread: None, rows: Some(rows), is_listed: false });
    }

    /// Adds `STEP.OUTPUT`, a side output of the node that gives `of`.
    pub(super) fn add_side(&mut self, site: &Site, output: &str, schema: Schema, of: &Relation) {
        self.add_unread(
            output,
            Node {
                site: site.clone(),
                inputs: vec![of.clone()],
                operator: Operator::Side(output.to_owned()),
                schema,
            },
        );
    }

    /// Adds a step's main stream, and `STEP.errors`.
    pub(super) fn add_step(&mut self, site: &Site, main: Relation) {
        let schema = Schema::of::<BadRow>().all_nullable();
        self.add_unread(
            "errors",
            Node { site: site.clone(), inputs: vec![main.clone()], operator: Operator::Errors, schema },
        );
        self.0.push(Named {
            name: site.step.clone(),
            schema: main.schema,
            unread: None,
            rows: Some(main),
            is_listed: true,
        });
    }

    fn add_unread(&mut self, output: &str, node: Node) {
        self.0.push(Named {
            name: format!("{}.{output}", node.site.step),
            schema: node.schema,
            unread: Some(node),
            rows: None,
            is_listed: false,
        });
    }

    pub(super) fn get(&mut self, name: &str, plan: &mut Plan) -> Option<Relation> {
        let named = self.0.iter_mut().find(|named| named.name == name)?;
        named.rows = named.unread.take().map(|node| plan.add(node)).or(named.rows.take());
        named.is_listed = true;
        Some(named.rows.clone()?.named(name))
    }

    /// The main streams, and all those of `step`.
    pub(super) fn names_near(&self, step: &str) -> Vec<String> {
        let names = self.0.iter().map(|named| named.name.clone());
        names.filter(|name| name.split_once('.').is_none_or(|(producer, _)| producer == step)).collect()
    }

    /// The main streams, and the others that are read.
    pub(super) fn in_use(&self) -> Vec<(String, Option<Schema>)> {
        self.0
            .iter()
            .filter(|named| named.is_listed)
            .map(|named| (named.name.clone(), Some(named.schema)))
            .collect()
    }
}
