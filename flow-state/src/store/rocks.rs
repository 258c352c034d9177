//! A store in RocksDB. A thread of its own turns each run into a table file and ingests it, so there is no
//! write-ahead log, no memtable to flush, and no write on the worker's thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use flow_core::Result;
use rocksdb::checkpoint::Checkpoint;
use rocksdb::{
    DB, DEFAULT_COLUMN_FAMILY_NAME, IngestExternalFileOptions, Options, ReadOptions, SstFileWriter,
};

use super::read_ahead::ReadAhead;
use super::{Churn, ROCKSDB_FORMAT, RunBuilder, SortedRun, Store, Visit, rocks_options};
use crate::error::StateError;
use crate::layout;
use crate::resources::Resources;
use flow_core::engine::{FileContent, Folder, PendingSnapshot, Snapshot, SnapshotFile};

/// Runs that may wait to be written before the worker does.
const MAX_UNWRITTEN: usize = 2;
/// Each of these files may cost a read a look-up, so writing waits for compaction once it is so many behind.
const MAX_BEHIND: u64 = 24;

pub(super) struct RocksStore {
    shared: Arc<Database>,
    /// Oldest first. Reads look here before RocksDB.
    unwritten: VecDeque<(Arc<SortedRun>, Receiver<Result<()>>)>,
    writer: Option<(SyncSender<Order>, JoinHandle<()>)>,
    reading: ReadOptions,
    ahead: ReadAhead,
    /// What RocksDB had for the keys that were last expected.
    expected: Option<SortedRun>,
    compact_at: i32,
    suitable_before: i32,
    /// Those since the last write.
    point_reads: usize,
}

struct Database {
    /// The writer's thread opens it, since that waits for the disk several times.
    db: OnceLock<Result<DB, String>>,
    options: Options,
    lineage: String,
    closing: AtomicBool,
    folder: Folder,
    resources: Resources,
}

enum Order {
    CompactAt(i32),
    Write(Arc<SortedRun>, Sender<Result<()>>),
    Snapshot(Sender<Result<Snapshot>>),
}

impl RocksStore {
    pub(super) fn create(
        resources: &Resources,
        lineage: String,
        replaced: Option<Box<dyn Store>>,
    ) -> Result<Self> {
        Self::start(resources, lineage, Arc::new(resources.new_folder()?), true, replaced)
    }

    pub(super) fn open(
        resources: &Resources,
        lineage: String,
        snapshot: &Snapshot,
        for_writing: bool,
    ) -> Result<Self> {
        match snapshot.files.iter().find(|file| file.name.ends_with("/CURRENT")).map(|file| &file.content) {
            Some(FileContent::Path(_, folder)) => {
                let store = Self::start(resources, lineage, folder.clone(), for_writing, None)?;
                store.shared.db()?;
                Ok(store)
            }
            _ => Err(StateError::Damaged { what: "a RocksDB snapshot has no CURRENT file" }.into()),
        }
    }

    fn start(
        resources: &Resources,
        lineage: String,
        folder: Folder,
        for_writing: bool,
        replaced: Option<Box<dyn Store>>,
    ) -> Result<Self> {
        let (db, options) = (OnceLock::new(), rocks_options::options(&resources.budget));
        let closing = AtomicBool::new(false);
        let shared =
            Arc::new(Database { db, options, lineage, closing, folder, resources: resources.clone() });
        let (orders, inbox) = mpsc::sync_channel(MAX_UNWRITTEN + 4);
        let thread = std::thread::Builder::new().name("flow-rocksdb".to_owned()).spawn({
            let shared = shared.clone();
            move || {
                drop(replaced);
                shared.db.get_or_init(|| shared.open(for_writing));
                shared.serve(&inbox);
            }
        });
        let thread = thread.map_err(StateError::io(shared.path()))?;
        Ok(Self {
            shared,
            unwritten: VecDeque::new(),
            writer: Some((orders, thread)),
            reading: ReadOptions::default(),
            ahead: ReadAhead::default(),
            expected: None,
            compact_at: 0,
            suitable_before: 0,
            point_reads: 0,
        })
    }

    fn order(&self, order: Order) {
        // If the thread is gone, so is the order's reply channel, and waiting on that reports it.
        self.writer.as_ref().map(|(orders, _)| orders.send(order));
    }

    /// Forgets the runs that are written, waiting until at most `at_most` are left.
    fn settle(&mut self, at_most: usize) -> Result<()> {
        while let Some((_, reply)) = self.unwritten.front() {
            match reply.try_recv() {
                Ok(outcome) => outcome?,
                Err(_) if self.unwritten.len() <= at_most => break,
                Err(_) => reply.recv().map_err(|_| self.shared.failure("its writer stopped"))??,
            }
            self.unwritten.pop_front();
            self.ahead.forget();
            self.expected = None;
        }
        Ok(())
    }

    fn read_ahead(&mut self, from: &[u8]) -> Result<()> {
        let mut entries = self.shared.db()?.raw_iterator_opt(rocks_options::scanning());
        entries.seek(from);
        self.ahead.scan(from, |take| {
            let found = entries.item().map(|(key, value)| take(key, value)).is_some();
            if found {
                entries.next();
            }
            found
        });
        Ok(entries.status().map_err(|error| self.shared.failure(error))?)
    }
}

impl Store for RocksStore {
    fn get(&mut self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        if let Some(newest) = self.unwritten.iter().rev().find_map(|(run, _)| run.get(key)) {
            newest.clone_into(value);
            if layout::is_part(value) {
                // RocksDB may or may not have this part by now, and it must count once.
                self.settle(0)?;
                return self.get(key, value);
            }
        } else if let Some(found) = self.expected.as_ref().and_then(|run| run.get(key)) {
            found.clone_into(value);
        } else if let Some(scanned) = self.ahead.get(key) {
            scanned.clone_into(value);
        } else if self.ahead.is_worth_scanning(key) {
            self.read_ahead(key)?;
            self.ahead.get(key).unwrap_or_default().clone_into(value);
        } else {
            self.point_reads += 1;
            let stored =
                self.shared.db()?.get_pinned_opt(key, &self.reading).map_err(|e| self.shared.failure(e))?;
            stored.as_deref().unwrap_or_default().clone_into(value);
        }
        Ok(!value.is_empty())
    }

    fn expect(&mut self, keys: &[Vec<u8>]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let db = self.shared.db()?;
        let Some(family) = db.cf_handle(DEFAULT_COLUMN_FAMILY_NAME) else { return Ok(()) };
        let mut found = RunBuilder::with_capacity(keys.len());
        for (key, stored) in keys.iter().zip(db.batched_multi_get_cf_opt(&family, keys, true, &self.reading))
        {
            found
                .put(key, stored.map_err(|error| self.shared.failure(error))?.as_deref().unwrap_or_default());
        }
        self.point_reads += keys.len();
        self.expected = Some(found.finish());
        Ok(())
    }

    fn scan(&mut self, groups: Range<u16>, visit: Visit<'_>) -> Result<()> {
        self.settle(0)?;
        let mut options = rocks_options::scanning();
        options.fill_cache(false);
        options.set_iterate_upper_bound(groups.end.to_be_bytes());
        let mut entries = self.shared.db()?.raw_iterator_opt(options);
        entries.seek(groups.start.to_be_bytes());
        while let Some((key, value)) = entries.item() {
            visit(key, value)?;
            entries.next();
        }
        Ok(entries.status().map_err(|error| self.shared.failure(error))?)
    }

    fn write(&mut self, changes: SortedRun, churn: Churn) -> Result<()> {
        let is_read_often = std::mem::take(&mut self.point_reads) > changes.len() / 6;
        let allowed = self.shared.resources.budget.runs_per_store() as i32;
        let suitable = rocks_options::runs_before_compaction(churn, is_read_often).min(allowed * 2 / 3);
        // One odd write, as between filling a window and firing it, should not have everything rewritten.
        let compact_at = suitable.max(std::mem::replace(&mut self.suitable_before, suitable));
        if std::mem::replace(&mut self.compact_at, compact_at) != compact_at {
            self.order(Order::CompactAt(compact_at));
        }
        let (changes, (done, reply)) = (Arc::new(changes), mpsc::channel());
        self.order(Order::Write(changes.clone(), done));
        self.unwritten.push_back((changes, reply));
        self.settle(MAX_UNWRITTEN)
    }

    fn snapshot(&mut self) -> Result<PendingSnapshot> {
        let (done, reply) = mpsc::channel();
        self.order(Order::Snapshot(done));
        let stopped = self.shared.failure("its writer stopped");
        Ok(Box::new(move || reply.recv().map_err(|_| stopped)?))
    }

    fn changes_worth_a_new_store(&self) -> usize {
        20_000
    }

    fn tidy(&mut self, wait: bool) -> Result<()> {
        self.settle(if wait { 0 } else { usize::MAX })
    }
}

impl Drop for RocksStore {
    fn drop(&mut self) {
        self.shared.closing.store(true, Relaxed);
        if let Some((orders, thread)) = self.writer.take() {
            drop(orders);
            let _ = thread.join();
        }
    }
}

impl Database {
    fn path(&self) -> &std::path::Path {
        (*self.folder).as_ref()
    }

    fn open(&self, for_writing: bool) -> Result<DB, String> {
        let (options, path) = (&self.options, self.path());
        Ok(if for_writing {
            DB::open_cf_with_opts(options, path, [(DEFAULT_COLUMN_FAMILY_NAME, options.clone())])?
        } else {
            DB::open_for_read_only(options, path, false)?
        })
    }

    /// It waits until the database is open.
    fn db(&self) -> Result<&DB, StateError> {
        self.db.wait().as_ref().map_err(|message| self.failure(message))
    }

    fn failure(&self, message: impl ToString) -> StateError {
        StateError::RocksDb { path: self.path().to_owned(), message: message.to_string() }
    }

    /// Stops at the first failed write, since a snapshot after it would lack that write.
    fn serve(&self, orders: &Receiver<Order>) {
        let (mut failure, mut max_runs): (Option<String>, _) = (None, MAX_BEHIND);
        // Until the next write. The checkpoint knows its files again, so an idle step uploads nothing.
        let mut last_snapshot: Option<Snapshot> = None;
        for order in orders {
            match (order, &failure) {
                (Order::CompactAt(runs), _) => {
                    let trigger = [("level0_file_num_compaction_trigger", &*runs.to_string())];
                    let set = self.db().map_or(Ok(()), |db| db.set_options(&trigger));
                    (failure, max_runs) = (failure.or(set.err().map(String::from)), runs as u64 + MAX_BEHIND);
                }
                (Order::Write(_, done), Some(message)) => drop(done.send(Err(self.failure(message).into()))),
                (Order::Snapshot(done), Some(message)) => drop(done.send(Err(self.failure(message).into()))),
                (Order::Write(changes, done), None) => {
                    last_snapshot = None;
                    failure = self
                        .ingest(&changes, max_runs.min(self.resources.budget.runs_per_store() as u64))
                        .err();
                    drop(changes);
                    drop(
                        done.send(
                            failure.as_ref().map_or(Ok(()), |message| Err(self.failure(message).into())),
                        ),
                    );
                }
                (Order::Snapshot(done), None) => {
                    let snapshot = last_snapshot.take().map_or_else(|| self.snapshot(), Ok);
                    last_snapshot = snapshot.as_ref().ok().cloned();
                    drop(done.send(snapshot));
                }
            }
        }
    }

    fn ingest(&self, changes: &SortedRun, max_runs: u64) -> Result<(), String> {
        let db = self.db.wait().as_ref()?;
        let property = |name: &str| db.property_int_value(name).ok().flatten().unwrap_or(0);
        while property("rocksdb.num-files-at-level0") > max_runs
            && property("rocksdb.num-running-compactions") > 0
            && !self.closing.load(Relaxed)
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let path = self.path().join("incoming");
        let mut table = SstFileWriter::create(&self.options);
        table.open(&path)?;
        for (key, value) in changes.iter() {
            if self.closing.load(Relaxed) {
                return Err("the store was closed".to_owned());
            }
            match value {
                [] => table.delete(key)?,
                part if layout::is_part(part) => table.merge(key, part)?,
                whole => table.put(key, whole)?,
            }
        }
        table.finish()?;
        let mut how = IngestExternalFileOptions::default();
        how.set_move_files(true);
        Ok(db.ingest_external_file_opts(&how, vec![path])?)
    }

    fn snapshot(&self) -> Result<Snapshot> {
        let parent = Arc::new(self.resources.new_folder()?);
        // RocksDB wants to create the folder itself.
        std::fs::remove_dir(parent.path()).map_err(StateError::io(parent.path()))?;
        let linked =
            Checkpoint::new(self.db()?).and_then(|checkpoint| checkpoint.create_checkpoint(parent.path()));
        linked.map_err(|error| self.failure(error))?;
        let mut files = Vec::new();
        for entry in std::fs::read_dir(parent.path()).map_err(StateError::io(parent.path()))? {
            let entry = entry.map_err(StateError::io(parent.path()))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            // The log is empty, and options come from the code.
            if !name.ends_with(".log") && !name.starts_with("OPTIONS") {
                files.push(SnapshotFile {
                    immutable: name.ends_with(".sst"),
                    name: format!("{}/{name}", self.lineage),
                    content: FileContent::Path(entry.path(), parent.clone()),
                });
            }
        }
        Ok(Snapshot { format: ROCKSDB_FORMAT.to_owned(), files })
    }
}
