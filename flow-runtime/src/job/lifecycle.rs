//! A run from start to end, on whatever threads and clock its host provides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use flow_checkpoint::engine::{
    Committer, Executor, Manifest, Policy, Report, Session, Status, blocking, check_claim, claim_of,
};
use flow_checkpoint::{Location, Storage};
use flow_core::{Error, ErrorKind, Result, Timestamp};
use flow_state::engine::Resources;
use futures::future::{Either, select, try_join_all};

use super::claim::Claimant;
use super::host::Host;
use super::observer::Observer;
use super::partitions::watch_for_partitions;
use super::prepare::{Prepared, prepare};
use super::review::Review;
use super::summary::{Ending, Summary};
use super::trial::Trial;
use crate::controls::Controls;
use crate::graph::{Graph, SourceStep};
use crate::options::RunOptions;
use crate::requests::{Order, Request, attend};
use crate::run::{Neighbours, RunContext, SlotContext, SourceWatermarks, Tables, Wiring};
use crate::shuffle::{Inbound, Outbound, Trimming};
use crate::stored::{Restored, StoredPipeline};
use crate::worker::Worker;

/// Runs a whole job or, with a `slot_context`, one slot of one.
pub(crate) async fn run_once(
    graph: &Arc<Graph>,
    options: &RunOptions,
    host: &Arc<dyn Host>,
    controls: &Arc<Controls>,
    slot_context: Option<&Arc<SlotContext>>,
) -> Result<Summary> {
    let storage = options.checkpoints.clone().unwrap_or_else(Location::in_memory).open()?;
    let mut claimed = None;
    let outcome = {
        let run = std::pin::pin!(claim_and_run(
            graph,
            options,
            host,
            controls,
            slot_context,
            &storage,
            &mut claimed
        ));
        // A slot's process looks for requests once for all its slots.
        if slot_context.is_some() || options.checkpoints.is_none() {
            run.await
        } else {
            let attending = attend(&*storage, &**host, |request| obey(request, controls));
            select(run, std::pin::pin!(attending)).await.factor_first().0
        }
    };
    controls.shut_down();
    // A successor cleans up under a stale owner, so for that any error is a mere symptom. A slot that cannot tell
    // whether it is stale reports the outage, and so starts again.
    if outcome.is_err()
        && let Some(claim) = claimed
        && let Err(error) = check_claim(&*storage, claim).await
        && (error.kind() == ErrorKind::Replaced || slot_context.is_some())
    {
        return Err(error);
    }
    outcome
}

fn obey(request: Option<Request>, controls: &Controls) {
    match request {
        Some(Request { order: Order::Checkpoint, id, .. }) => controls.checkpoint_for(id),
        Some(Request { order: Order::Stop, .. }) if !controls.is_asked_to_stop() => {
            tracing::info!("stopping for a savepoint");
            controls.monitor.job_is_stopping();
            controls.stop();
        }
        _ => {}
    }
}

async fn claim_and_run(
    graph: &Arc<Graph>,
    options: &RunOptions,
    host: &Arc<dyn Host>,
    controls: &Arc<Controls>,
    slot_context: Option<&Arc<SlotContext>>,
    storage: &Arc<dyn Storage>,
    claimed: &mut Option<u64>,
) -> Result<Summary> {
    let (executor, storage): (Arc<dyn Executor>, _) = (host.clone(), storage.clone());
    let resources = Resources::new(options.state, options.memory.clone(), options.state_dir.clone())?;
    let resources = if options.always_evict { resources.always_evicting() } else { resources };

    let resources = if options.checks_every_value { resources.checking_every_value() } else { resources };
    let (nothing_done, copies) = (
        Summary::empty(Ending::AlreadyFinished),
        slot_context.and_then(|slot_context| slot_context.copies.as_ref()),
    );

    let slot = slot_context.map(|own| &**own);
    let claimant = Claimant {
        graph,
        options,
        executor: &*executor,
        storage: storage.clone(),
        resources: &resources,
        slot,
    };
    let Some(chain) = claimant.claim(host.random()).await? else { return Ok(nothing_done) };
    let manifest = chain.latest().clone();
    *claimed = Some(manifest.claim());
    let sinks =
        graph.sinks.iter().map(|(name, sink)| (name.clone(), sink.clone() as Arc<dyn Committer>)).collect();
    // Slots go by the wall clock, so that they take their checkpoints together. If clocks differ, rows only wait longer.
    let origin = slot.map(|_| host.monotonic() - (host.now() - Timestamp::default()));
    let policy = Policy { interval: options.interval, time_limit: options.time_limit, origin };
    let memory = options.memory.bytes() / 8 / usize::from(options.slots.unwrap_or(1));
    let session = Session::new(chain, executor.clone(), sinks, policy, options.keep, copies.cloned(), memory);
    open_sinks(graph, &manifest, &storage, &*executor).await?;
    session.recover().await?;
    if manifest.status() == Status::Finished {
        finish_sinks(graph, &manifest, &*executor).await;
        if slot_context.is_some() {
            return Ok(nothing_done);
        }
        tracing::info!(
            "an earlier run had read all the input, and this one has only committed the rest of its output"
        );
        return Ok(Summary { resumed_from: Some(manifest.checkpoint), ..Summary::empty(Ending::Finished) });
    }
    controls.resumes_from(manifest.checkpoint);
    let resumed_from = (manifest.checkpoint > 0).then_some(manifest.checkpoint);
    resumed_from
        .inspect(|checkpoint| tracing::info!("resuming `{}` from checkpoint {checkpoint}", graph.name));

    let mut review = Review::new(&options.may_drop);
    let Prepared { mut restored, directories, wants_checkpoint } =
        prepare(&manifest, graph, options, &*executor, &mut review).await?;
    review.check()?;
    // A worker that meets a value it cannot read is too late to drop that state: the others may have kept theirs.
    let key_groups = manifest.key_groups as u16;
    let trial = Trial { storage: &*storage, executor: &*executor, resources: &resources, key_groups };
    trial.run(&mut restored, graph, &mut review, |review, step, state| review.may_drop(step, state)).await?;
    review.check()?;
    review.tell();
    if wants_checkpoint {
        controls.report(Report::CheckpointWanted);
    }
    if let Some(own) =
        slot.filter(|_| options.tripwire.as_ref().is_none_or(|test| !test.keeps_other_slots_keys))
    {
        restored.keep_only_keys_of(own.slot);
    }
    restored.download(&*storage, &*executor, &resources, copies).await?;
    restored.remind_sources(graph);
    restored.show_keys(graph, &resources, key_groups, slot_context.is_some(), &*executor).await?;
    let tables = (0..graph.sources.len()).filter(|&source| graph.is_loaded_first(source)).count();
    let neighbours = slot.filter(|_| !graph.shuffles.is_empty()).map(|own| {
        let all_loaded = if tables > 0 { graph.hops as u32 + 1 } else { 0 };
        Arc::new(Neighbours::new(own.slot, policy, (graph.sources.len(), options.workers), all_loaded))
    });
    let run = Arc::new(RunContext {
        edges: graph.edges,
        keyed_edges: graph.shuffles.iter().map(|shuffle| shuffle.edge).collect(),
        policy,
        neighbours,
        sinks: graph.sinks.iter().map(|(name, sink)| (name.clone(), sink.clone() as _)).collect(),
        controls: controls.clone(),
        clock: host.clone(),
        workers: options.workers,
        key_groups,
        claim: manifest.claim(),
        resumed_from: manifest.checkpoint,
        job_id: manifest.job_id.clone(),
        snapshots_state: options.checkpoints.is_some(),
        fetch_rows: options.fetch_rows,
        is_impatient: options.is_impatient,
        stops_at_end: options.stops_at_end,
        shared_values: graph
            .computations
            .iter()
            .map(|step| (step.name().to_owned(), Default::default()))
            .collect(),
        finish_lines: graph
            .computations
            .iter()
            .map(|step| (step.name().to_owned(), Arc::default()))
            .collect(),
        resources,
        directories,
        source_watermarks: Arc::new(SourceWatermarks::new(graph.sources.len() * options.workers)),
        tables: Arc::new(Tables::new(tables * options.workers)),
        counters: controls.monitor.counters().clone(),
        slot_context: slot_context.cloned(),
    });
    open_workers(graph, &run, restored, &*executor)
        .await?
        .into_iter()
        .try_for_each(|worker| host.start(worker))?;
    slot_context.inspect(|slot_context| slot_context.any_has_run.store(true, SeqCst));

    let trimming =
        slot_context.map(|slot_context| Trimming::new(slot_context.clone(), executor.clone(), options.keep));
    let observer = Observer::new(graph, &run, &manifest, StoredPipeline::of(graph, options), trimming);
    let mut inbox = controls.take_inbox();
    let coordinating = std::pin::pin!(session.run(&observer, controls.tasks(), &mut inbox));
    let status =
        match select(coordinating, std::pin::pin!(watch_for_partitions(graph, &run, &*executor))).await {
            Either::Left((status, _)) | Either::Right((status, _)) => status?,
        };
    if status == Status::Finished {
        finish_sinks(graph, &manifest, &*executor).await;
    }
    let warnings = |source: &Arc<dyn SourceStep>| {
        source.warnings().iter().map(|text| format!("source `{}`: {text}", source.name())).collect::<Vec<_>>()
    };
    Ok(Summary {
        ending: if status == Status::Finished { Ending::Finished } else { Ending::Stopped },
        resumed_from,
        counts: run.counters.values(),
        drops_late_rows: graph.steps_that_drop_late_rows(),
        warnings: graph.sources.iter().flat_map(warnings).collect(),
        checkpoints: controls.monitor.recent_checkpoints(),
    })
}

async fn open_sinks(
    graph: &Arc<Graph>,
    manifest: &Manifest,
    storage: &Arc<dyn Storage>,
    executor: &dyn Executor,
) -> Result<()> {
    let number = manifest.claim();
    let claim = claim_of(storage.clone(), number);
    let opened = graph.sinks.iter().map(|(name, sink)| {
        let (sink, claim, context) = (
            sink.clone(),
            claim.clone(),
            flow_core::engine::sink_context(&manifest.job_id, name, number, manifest.checkpoint, 0),
        );
        blocking(executor, move || {
            sink.open(&context, &claim)
                .map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable).in_step(context.step()))
        })
    });
    try_join_all(opened.collect::<Vec<_>>()).await.map(drop)
}

/// All output is committed by now, so a failure here is no failure of the job.
pub(crate) async fn finish_sinks(graph: &Graph, manifest: &Manifest, executor: &dyn Executor) {
    for (name, sink) in &graph.sinks {
        let context =
            flow_core::engine::sink_context(&manifest.job_id, name, manifest.claim(), manifest.checkpoint, 0);
        let sink = sink.clone();
        let finish =
            move || sink.finish(&context).map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable));
        if let Err(error) = blocking(executor, finish).await {
            tracing::warn!("sink `{name}` could not tidy up: {error}");
        }
    }
}

async fn open_workers(
    graph: &Arc<Graph>,
    run: &Arc<RunContext>,
    restored: Restored,
    executor: &dyn Executor,
) -> Result<Vec<Worker>> {
    let graph = graph.clone();
    let run = run.clone();
    let wire_all = move || {
        let run = &*run;
        let mut edges = BTreeMap::new();
        for (name, sink) in &graph.sinks {
            let aborted = sink.abort_uncovered(&run.sink_context(name, 0));
            aborted.map_err(|error| Error::from_boxed(error, ErrorKind::Unavailable).in_step(name))?;
        }
        let wire = |index| {
            let mut wiring = Wiring { run, restored: &restored, worker: index, edges: &mut edges };
            let mut tasks = Vec::new();
            for (place, source) in graph.sources.iter().enumerate() {
                tasks.push(source.task(place, &graph, &mut wiring)?);
            }
            let among_slots = run.slot_context.as_ref().zip(run.neighbours.as_ref());
            if let Some((own, neighbours)) = among_slots.filter(|_| index == run.reader_of_log()) {
                tasks.push(Box::new(Inbound::new(&graph, own, neighbours, &mut wiring)?));
            }
            for computation in &graph.computations {
                tasks.push(computation.task(&graph, &mut wiring)?);
            }
            for ((own, neighbours), shuffle) in
                among_slots.into_iter().cycle().zip(graph.shuffles.iter().enumerate())
            {
                tasks.extend(
                    Outbound::new(shuffle, own, neighbours, &mut wiring)?.map(|task| Box::new(task) as _),
                );
            }
            Ok(Worker { index, tasks, controls: run.controls.clone(), gives_way_until: Timestamp::MIN })
        };
        (0..run.workers).map(wire).collect::<Result<Vec<_>>>()
    };
    let workers = blocking(executor, wire_all).await?;
    let now = executor.monotonic();
    try_join_all(
        workers.into_iter().map(|mut worker| blocking(executor, move || worker.open(now).map(|()| worker))),
    )
    .await
}
