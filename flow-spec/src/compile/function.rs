//! `function`: a registered Rust computation.

use flow_core::engine::{Placement, StateKind, state_name};
use flow_core::{Column, Row, Schema, Type};
use flow_runtime::Stream;

use super::computation::Step;
use super::{Compiler, Table, schema};
use crate::error::{Checked, Fault};
use crate::function::{Connected, Input, RowMaker};
use crate::tree::Cursor;

impl Compiler<'_, '_> {
    pub(super) fn function(&mut self, step: &mut Step<'_>, named: Cursor<'_>) -> Checked<Table> {
        step.node.forbid(
            &["select"],
            "does not go with `function`; select in a computation that reads this one",
        )?;
        let function_name = named.text()?.into_owned();
        let function = self.registry.find_function(&function_name).map_err(|error| named.fault(error))?;
        let (inputs, external) = (self.function_inputs(step)?, self.configure(step)?);
        step.outline.function = Some(function_name);

        let (config, key, node) = (step.outline.config(), step.outline.group_by, step.node);
        let placement = Placement { inputs: step.outline.inputs.clone(), ..Placement::alone(step.name) };
        let instance =
            function.instance(&config, placement).map_err(|error| node.fault(error.into_cause()))?;
        let declared = instance.declared();
        let connected = function
            .connect(step.name, config, key.to_string(), inputs)
            .map_err(|error| node.fault(error.into_cause()))?;
        step.errors.extend(connected.errors.iter().cloned());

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
            self.add_side(step, &name, Schema::new(all).map_err(|error| node.fault(error))?, &connected);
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
            self.add_side(step, side, schema_of(side).ok_or_else(missing)?, &connected);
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
        let rows =
            as_rows(step.name, &(connected.main)(), RowMaker::new(main, connected.main_type.clone(), schema));
        let also_named = rows.clone();
        self.streams.add(format!("{}.{main}", step.name), schema, move || also_named);
        Ok(Table { rows, schema })
    }

    fn function_inputs(&mut self, step: &mut Step<'_>) -> Checked<Vec<Input>> {
        let mut inputs = Vec::new();
        for (name, table) in self.aliased(step)? {
            let (first_key, key) = (step.outline.group_by, step.key_columns(table.schema)?);
            if !inputs.is_empty() && first_key != step.outline.group_by {
                let wanted = format_args!("the key {first_key} in every input");
                return Err(step
                    .node
                    .require("key")?
                    .fault(Fault::expected(wanted, format_args!("{} in `{name}`", step.outline.group_by))));
            }
            let rows = step.filter(&table.rows, step.condition(&name, table.schema)?.into_iter().collect());
            step.outline.schemas.insert(name.clone(), table.schema);
            inputs.push(Input { name, rows, key });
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
            let typed = self.registry.streams.get(&name).ok_or_else(|| {
                item.fault(Fault::unknown("typed stream", &name, self.registry.streams.keys()))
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

    fn add_side(&mut self, step: &Step<'_>, output: &str, schema: Schema, connected: &Connected) {
        let (name, output, side) = (step.name.to_owned(), output.to_owned(), connected.side.clone());
        let key: Vec<Type> =
            step.outline.group_by.columns().iter().map(|column| column.kind().clone()).collect();
        self.streams.add(format!("{name}.{output}"), schema, move || {
            let (payloads, record) =
                side(&output).unwrap_or_else(|| unreachable!("the function has declared this output"));
            as_rows(&name, &payloads, RowMaker::new(&output, record, schema).with_key(key))
        });
    }
}

fn as_rows(step: &str, payloads: &Stream<flow_core::engine::Payload>, maker: RowMaker) -> Stream<Row> {
    (*payloads.try_filter_map(step, move |payload, _| maker.row(&payload).map(Some))).clone()
}
