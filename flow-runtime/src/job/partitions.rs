//! Finds the partitions of sources, at the start and while the job runs.

use std::sync::Arc;

use flow_checkpoint::engine::{Executor, Status, blocking};
use flow_core::{Error, ErrorKind, ReadFrom, Result, Span};

use super::rewind;
use crate::graph::{Graph, SourceStep};
use crate::run::{Directory, RunContext};
use crate::stored::StoredPartition;

const LIST_PARTITIONS_EVERY: Span = Span::seconds(1);
/// Listing costs in proportion to what is listed, so very many partitions are listed less often.
const LISTED_PER_SECOND: usize = 8000;

/// A listing that comes later than this after its time means that the source, or this process, was away meanwhile.
const LONGEST_DELAY: Span = Span::seconds(3);

async fn list_partitions(source: &Arc<dyn SourceStep>, executor: &dyn Executor) -> Result<Vec<String>> {
    let lister = source.clone();
    let listed = blocking(executor, move || {
        lister.partitions().map_err(|error| Error::from_boxed(error, ErrorKind::Input))
    });
    listed.await.map_err(|error| error.in_step(source.name()))
}

/// Also says whether a partition has just got a start such as "the latest", which a crash would move until it is stored.
pub(super) async fn first_directory(
    source: &Arc<dyn SourceStep>,
    stored: Option<Vec<StoredPartition>>,
    read_from: Option<ReadFrom>,
    workers: usize,
    executor: &dyn Executor,
) -> Result<(Directory, bool)> {
    let checker = source.clone();
    let check_and_deal = move || {
        let input = |error| Error::from_boxed(error, ErrorKind::Input);
        let (is_known, stored) = (stored.is_some(), stored.unwrap_or_default());
        let positions = StoredPartition::positions(&stored);
        // Old positions say nothing about where all partitions are moved to, and must not stand in the way.
        let moves_all = read_from.as_ref().is_some_and(|place| !matches!(place, ReadFrom::Offsets(_)));
        let mut listed = checker
            .resuming((is_known && !moves_all).then_some(&positions))
            .and_then(|()| checker.partitions())
            .map_err(input)?;
        listed.sort();
        let start_of = |name: &str| checker.start_position(name);
        if let Some(place) = read_from {
            let moved = rewind::seek(&*checker, &stored, &listed, &place)?;
            return Ok((Directory::new(workers, moved, listed, &start_of), true));
        }
        for done in stored
            .iter()
            .filter(|partition| partition.finished && listed.binary_search(&partition.name).is_ok())
        {
            let checked = checker.check_finished(&done.name, done.position.as_deref().unwrap_or_default());
            checked.map_err(input)?;
        }
        let has_new_starts = !is_known && listed.iter().any(|name| checker.start_position(name).is_some());
        Ok((Directory::new(workers, stored, listed, &start_of), has_new_starts))
    };
    blocking(executor, check_and_deal).await.map_err(|error| error.in_step(source.name()))
}

/// Returns only with an error.
pub(super) async fn watch_for_partitions(
    graph: &Graph,
    run: &RunContext,
    executor: &dyn Executor,
) -> Result<Status> {
    loop {
        let listed: usize = run.directories.iter().map(|directory| directory.len()).sum();
        let pause = LIST_PARTITIONS_EVERY.max(Span::millis((1000 * listed / LISTED_PER_SECOND) as i64));
        executor.sleep_until(executor.monotonic() + pause).await;
        for (source, directory) in
            graph.sources.iter().zip(&run.directories).filter(|(source, _)| !source.is_bounded())
        {
            let began = executor.monotonic();
            match list_partitions(source, executor).await {
                Ok(listed) => {
                    directory.update(listed, source.stirred(), &|name| source.start_position(name));
                    directory.was_listed(began, pause + LONGEST_DELAY);
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    tracing::warn!("cannot look for new partitions: {error}")
                }
                Err(error) => return Err(error),
            }
        }
    }
}
