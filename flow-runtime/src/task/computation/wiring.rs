//! Connects a computation's task to its queues, its state and its counters.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_core::engine::{Driver, Placement};
use flow_core::{Computation, Result, Timestamp};
use flow_state::engine::KeyedState;

use super::{ComputationTask, Phase, Timers};
use crate::graph::{ComputationStep, Graph};
use crate::link::Routing;
use crate::live::Mailbox;
use crate::monitor::{Counted, Counter};
use crate::run::Wiring;
use crate::stored::{FEEDS, StoredStep};
use crate::task::burst::Burst;
use crate::task::computation_node::ComputationNode;
use crate::task::event_time::EventTime;
use crate::task::gate::Gate;
use crate::task::late::LateRows;
use crate::task::meter::Meter;
use crate::task::mini_batch::MiniBatch;
use crate::task::outputs::Outputs;
use crate::task::reorder::Reorder;

impl<C: Computation> ComputationTask<C> {
    pub(in crate::task) fn new(
        node: &ComputationNode<C>,
        graph: &Graph,
        wiring: &mut Wiring<'_>,
    ) -> Result<Self> {
        let (run, worker) = (wiring.run, wiring.worker);
        let mut outputs = Outputs::new(
            &node.name,
            node.stage.number,
            &node.main,
            &node.errors,
            node.declared.tolerates_bad_rows,
            wiring,
        )?;
        outputs.add_sides(&node.name, &node.declared.outputs, &node.sides, wiring)?;
        let woken = Arc::new(AtomicBool::new(false));
        let (subtask, parallelism) = run.subtask(worker);
        let shared = &run.shared_values[node.declared.settings.get(FEEDS).unwrap_or(&node.name)];
        let sides = node.declared.outputs.iter().map(|output| output.name.clone());
        let placement = Placement {
            unread_outputs: sides.filter(|name| node.sides.get(name).is_none()).collect(),
            shared: shared.clone(),
            name: node.name.clone(),
            subtask,
            parallelism,
            inputs: node.inputs.iter().map(|(name, _)| name.clone()).collect(),
            errors_are_read: outputs.errors_are_read(),
            waker: run.controls.flagging_waker(worker, woken.clone()),
        };
        let (groups, lineage) = (run.groups_of(worker), format!("{}-{worker}-{}", run.claim, run.job_id));
        let room = run.resources.budget().queue_bytes() / 2 / (run.edges * parallelism);
        let entered = |&is_entry: &bool| run.counters.get_if(is_entry, Counted::Entered, &node.name);
        let has_late = node.declared.outputs.iter().any(|output| output.is_late());
        let late = if has_late {
            run.counters.share(Counted::Late, &node.name, subtask)
        } else {
            Counter::default()
        };
        let (keyed, restored) = (node.routing == Routing::ByKey, wiring.restored.step(&node.name));
        let stood = restored.as_ref().map_or(Timestamp::MIN, |restored| restored.watermark());
        let edges = node.inputs.iter().map(|(_, edge)| edge).chain(&node.broadcasts).copied();
        let slot = run.slot_context.as_ref().map(|slot_context| slot_context.slot);
        let asking = run.controls.asking_waker(worker);
        let mailbox = Arc::new(Mailbox::new(&node.name, (groups.clone(), run.key_groups), slot, asking));
        run.controls.live.add_mailbox(&mailbox);
        let mut driver = Driver::new(&node.factory, &node.config, placement)?;
        for stored in wiring.restored.broadcasts.get(&node.name).into_iter().flatten() {
            stored.restore_into(&mut driver)?;
        }
        Ok(Self {
            mailbox,
            replication: (!node.broadcasts.is_empty()).then(|| shared.get()),
            drops_late_rows: node.drops_late_rows(),
            burst: Burst::new(run.is_impatient, !run.stops_at_end),
            mini_batch: MiniBatch::new(run.is_impatient && !run.stops_at_end),
            meter: Meter::new(),
            rows_taken: 0,
            backlogged_since: None,
            weight: 0,
            has_begun: false,
            last_barrier: run.resumed_from,
            finish_line: run.finish_lines[&node.name].clone(),
            controls: run.controls.clone(),
            late: LateRows::new(&node.name, late, &node.input_sources, graph),
            last_input: None,
            source_without_time: graph.source_without_time(&node.sources),
            reorder: node.declared.prefers_time_order.then(|| Reorder::new(room)),
            after_release: None,
            name: node.name.clone(),
            driver,
            state: KeyedState::new(&run.resources, &node.declared, run.key_groups, groups.clone(), &lineage),
            gate: Gate::new(edges, keyed.then(|| EventTime::new(stood)), wiring),
            entered: node.stage.is_entry[..node.inputs.len()].iter().map(entered).collect(),
            publisher: run.controls.monitor.add_task(),
            keyed,
            outputs,
            woken,
            timers: Timers::MayBeDue,
            phase: Phase::Running,
            restored,
            outline: StoredStep { is_keyed: keyed, ..StoredStep::outline(&node.declared, groups) },
            worker: (worker, run.workers),
            snapshots_state: run.snapshots_state,
            held_millis: run.counters.get(Counted::HeldMillis, &node.name),
            clock: run.clock.clone(),
            wall_clock: Timestamp::MIN,
        })
    }
}
