//! `function`: a registered Rust computation.

use flow_core::engine::{Placement, StateKind, state_name};
use flow_core::{Column, Schema, Type};
use flow_plan::engine::{FunctionCall, Keying, Node, Operator, Relation};

use super::computation::Step;
use super::lineage::Stores;
use super::{Compiler, schema};
use crate::error::{Checked, Fault};
use crate::tree::Cursor;

impl Compiler<'_> {
    pub(super) fn function(&mut self, step: &mut Step<'_>, named: Cursor<'_>) -> Checked<Relation> {
        step.node.forbid(
            &["select"],
            "does not go with `function`; select in a computation that reads this one",
        )?;
        let function_name = named.text()?.into_owned();
        let function = self.registry.find_function(&function_name).map_err(|error| named.fault(error))?;
        let (inputs, external) = (self.function_inputs(step)?, self.configure(step)?);
        step.outline.function = Some(function_name.clone());
        step.stores = Stores::Columns(Vec::new());

        let (config, key, node) = (step.outline.config(), step.outline.group_by, step.node);
        let placement =
            Placement { inputs: step.outline.inputs.clone(), ..Placement::alone(&step.site.step) };
        let instance =
            function.instance(&config, placement).map_err(|error| node.fault(error.into_cause()))?;
        let declared = instance.declared();
        let mut side_schemas = Vec::new();

        let is_external = |name: &str| {
            declared.states.iter().any(|state| state.kind == StateKind::External && state.name == name)
        };
        for (name, columns) in external {
            if !is_external(&name) {
                let known = declared.states.iter().map(|state| &state.name).filter(|name| is_external(name));
                return Err(node.require("external")?.fault(Fault::unknown(
                    "external state of the function named",
                    &name,
                    known,
                )));
            }
            let all = key
                .columns()
                .iter()
                .chain(columns.all_nullable().columns())
                .cloned()
                .chain([Column::new("deleted", Type::Boolean)]);
            side_schemas.push((name, Schema::new(all).map_err(|error| node.fault(error))?));
        }
        let sides: Vec<_> = declared
            .outputs
            .iter()
            .map(|output| output.name.as_str())
            .filter(|name| !is_external(name))
            .collect();
        let schema_of = |name: &str| {
            step.outline
                .schemas
                .get(name)
                .copied()
                .filter(|_| step.outline.outputs.iter().any(|output| output == name))
        };
        for &side in &sides {
            let missing = || {
                node.get("outputs").unwrap_or(node).fault(Fault::Missing { key: format!("outputs.{side}") })
            };
            side_schemas.push((side.to_owned(), schema_of(side).ok_or_else(missing)?));
        }
        let mut others = step.outline.outputs.iter().filter(|name| !sides.contains(&name.as_str()));
        let (Some((main, schema)), None) =
            (others.next().and_then(|main| Some((main, schema_of(main)?))), others.next())
        else {
            let wanted = format!(
                "in `outputs` the function's side outputs [{}], and one more entry for its main output",
                sides.join(", ")
            );
            return Err(node
                .get("outputs")
                .unwrap_or(node)
                .fault(Fault::expected(wanted, format_args!("[{}]", step.outline.outputs.join(", ")))));
        };
        let (keys, inputs) = inputs.into_iter().unzip();
        let call = FunctionCall { function: function_name, config, inputs: keys, main: main.clone() };
        let rows = self.plan.add(Node {
            site: step.site.clone(),
            inputs,
            operator: Operator::Function(call),
            schema,
        });
        side_schemas
            .iter()
            .for_each(|(output, schema)| self.streams.add_side(&step.site, output, *schema, &rows));
        self.streams.add_alias(format!("{}.{main}", step.site.step), rows.clone());
        Ok(rows)
    }

    /// Each input's name and key, and its rows.
    fn function_inputs(&mut self, step: &mut Step<'_>) -> Checked<Vec<((String, Keying), Relation)>> {
        let mut inputs = Vec::new();
        for (name, input) in self.aliased(step)? {
            let (first_key, key) = (step.outline.group_by, step.keying(&name, input.schema)?);
            if !inputs.is_empty() && first_key != key.schema {
                let wanted = format_args!("the key {first_key} in every input");
                return Err(step
                    .node
                    .require("key")?
                    .fault(Fault::expected(wanted, format_args!("{} in `{name}`", key.schema))));
            }
            step.outline.schemas.insert(name.clone(), input.schema);
            let conditions = step.conditions(&name, input.schema)?;
            inputs.push(((name, key), self.plan.filter(&step.site, input, conditions)));
        }
        if inputs.is_empty() {
            return Err(step.node.fault(Fault::Missing { key: "from".to_owned() }));
        }
        Ok(inputs)
    }

    /// Puts parameters and schemas into the outline, and returns the external states.
    fn configure(&self, step: &mut Step<'_>) -> Checked<Vec<(String, Schema)>> {
        let (mut config, mut external) = (step.outline.config.clone().relative_to(self.base), Vec::new());
        for (name, value) in step.node.members("parameters")? {
            config = config.parameter(name, value.read::<serde_json::Value>()?);
        }
        for (name, columns) in step.node.members("external")? {
            let columns = schema::plain(columns)?;
            config = config.external_schema(name, columns);
            external.push((state_name(name).to_owned(), columns));
        }
        step.outline.config = step
            .node
            .optional("max_iterations")?
            .into_iter()
            .fold(config, flow_core::StepConfig::max_iterations);
        step.outline.outputs.clear();
        let listed = step
            .node
            .get("outputs")
            .filter(|outputs| !outputs.is_map())
            .map(Cursor::items)
            .unwrap_or_default();
        for item in &listed {
            let name = item.text()?.into_owned();
            let typed = self.registry.typed_streams().find(|(known, _)| *known == name).ok_or_else(|| {
                item.fault(Fault::unknown(
                    "typed stream",
                    &name,
                    self.registry.typed_streams().map(|(known, _)| known),
                ))
            })?;
            step.outline.outputs.push(name.clone());
            step.outline.schemas.insert(name, typed.1);
        }
        for (name, columns) in if listed.is_empty() { step.node.members("outputs")? } else { Vec::new() } {
            step.outline.outputs.push(name.to_owned());
            step.outline.schemas.insert(name.to_owned(), schema::plain(columns)?);
        }
        Ok(external)
    }
}
