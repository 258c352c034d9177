//! Finds the old manifests, and the data that no kept manifest holds.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use flow_core::{ErrorKind, Result, Span, Timestamp};

use crate::chain::{self, Chain};
use crate::files::Uploader;
use crate::manifest::{DATA, MANIFESTS, Manifest, manifest_path, number_in};
use crate::storage::{Storage, failed};

/// A pin that has been there for this long is taken to be a dead process's.
pub(crate) const PIN_LASTS: Span = Span::minutes(10);

/// An empty file by which a savepoint asks the job to keep a manifest and its data.
pub(crate) fn pin_path(number: u64, token: u64) -> String {
    format!("{MANIFESTS}/pin-{number}-{token:x}")
}

fn pinned_by(path: &str) -> Option<u64> {
    path.strip_prefix(MANIFESTS)?.strip_prefix("/pin-")?.split('-').next()?.parse().ok()
}

pub(crate) async fn list(storage: &dyn Storage, folder: &str) -> Result<BTreeSet<String>> {
    Ok(storage.list(folder).await.map_err(failed(storage, "list", folder))?.into_iter().collect())
}

pub(crate) struct Retention {
    /// How many of the newest manifests stay.
    keep: usize,
    /// By number: the data of the manifests that stay, so that each is read once at most.
    parts: BTreeMap<u64, Vec<String>>,
    /// When each pin was first seen.
    pins: BTreeMap<String, Timestamp>,
}

/// Once a path is unneeded it stays so, and may be deleted while later checkpoints are stored.
#[derive(Default)]
pub(crate) struct Unneeded {
    manifests: Vec<String>,
    data: Vec<String>,
}

fn parts_of(manifest: &Manifest) -> Vec<String> {
    manifest.files().flat_map(|file| file.parts()).map(|(path, _)| path).collect()
}

impl Retention {
    pub(crate) fn new(keep: usize) -> Self {
        Self { keep, parts: BTreeMap::new(), pins: BTreeMap::new() }
    }

    /// Call this after each write of a manifest.
    pub(crate) fn note(&mut self, chain: &Chain) {
        self.parts.insert(chain.number, parts_of(chain.latest()));
        while self.parts.len() > self.keep + self.pins.len() {
            self.parts.pop_first();
        }
    }

    /// Spares the newest manifests up to our own, and the files that `uploader` counts on. Call it only with no upload
    /// under way.
    ///
    /// We may have been replaced since. A successor starts from our latest manifest and writes under a higher claim,
    /// so sparing those two spares everything of its.
    pub(crate) async fn unneeded(
        &mut self,
        chain: &Chain,
        uploader: &mut Uploader,
        now: Timestamp,
    ) -> Result<Unneeded> {
        if !chain.is_settled() {
            return Ok(Unneeded::default());
        }
        let (storage, latest) = (&*chain.storage, chain.latest());
        let (listed, data) = futures::future::try_join(list(storage, MANIFESTS), list(storage, DATA)).await?;
        let pins = listed.iter().filter(|path| pinned_by(path).is_some());
        self.pins = pins.map(|pin| (pin.clone(), self.pins.get(pin).copied().unwrap_or(now))).collect();
        let dead_pins = self.pins.iter().filter(|(_, since)| **since + PIN_LASTS < now);
        let mut manifests: Vec<_> = dead_pins.map(|(pin, _)| pin.clone()).collect();

        let mut older: Vec<u64> =
            listed.iter().filter_map(|path| number_in(path)).filter(|&n| n < chain.number).collect();
        let mut kept = older.split_off(older.len().saturating_sub(self.keep.saturating_sub(1)));
        kept.extend(
            older.extract_if(.., |number| self.pins.keys().any(|pin| pinned_by(pin) == Some(*number))),
        );
        let mut needed: HashSet<String> = parts_of(latest).into_iter().collect();
        for number in kept {
            if let Entry::Vacant(unread) = self.parts.entry(number) {
                let manifest = match chain::read(storage, number).await {
                    // Nothing can resume from it, so it needs nothing.
                    Err(error) if error.kind() == ErrorKind::Damaged => None,
                    read => read?,
                };
                unread.insert(manifest.as_ref().map(parts_of).unwrap_or_default());
            }
            needed.extend(self.parts[&number].iter().cloned());
        }
        // A claim stays for good: it is what stops the owner before it, however long that one sleeps.
        manifests.extend(
            older
                .into_iter()
                .filter(|number| latest.claims.binary_search(number).is_err())
                .map(manifest_path),
        );

        uploader.forget_missing(&data);
        needed.extend(uploader.stored_parts());
        let ours_to_remove = |path: &String| number_in(path).is_some_and(|claim| claim <= latest.claim());
        Ok(Unneeded {
            manifests,
            data: data.into_iter().filter(|path| ours_to_remove(path) && !needed.contains(path)).collect(),
        })
    }
}

impl Unneeded {
    pub(crate) async fn delete(self, storage: &dyn Storage) -> Result<()> {
        // Manifests go first, so that none is left that lacks its data.
        for (folder, paths) in [(MANIFESTS, self.manifests), (DATA, self.data)] {
            if !paths.is_empty() {
                storage.delete_all(paths).await.map_err(failed(storage, "delete from", folder))?;
            }
        }
        Ok(())
    }
}
