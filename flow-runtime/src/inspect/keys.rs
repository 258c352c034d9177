//! The keyed state of one computation.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use flow_checkpoint::Storage;
use flow_checkpoint::engine::{Executor, Manifest, download};
use flow_core::engine::{Folder, Snapshot};
use flow_core::{ErrorKind, Key, Result, did_you_mean};
use flow_state::engine::{Resources, SnapshotReader, needs_folder};
use flow_state::{MemoryBudget, StateBackend};

use super::{ATTEMPTS, InspectError, Inspector};
use crate::launch::Threads;
use crate::stored::{KeyState, Stored, StoredStep};

const BUDGET: usize = 128 << 20;

pub struct StateReport<'a> {
    pub name: &'a str,
    pub is_external: bool,
}

/// Local copies of a computation's state, which stay as they are whatever the job does.
pub struct StepReader {
    outline: StoredStep,
    pieces: Vec<Downloaded>,
    resources: Resources,
}

struct Downloaded {
    snapshot: Snapshot,
    /// Its own key groups, and how many the job has.
    groups: (std::ops::Range<u16>, u16),
    /// Those of the wanted keys that it may have.
    wanted: Option<Vec<Key>>,
}

impl Inspector {
    /// Fetches the state of `step` into a folder under `scratch`: with `wanted`, only the parts that can have those keys.
    pub async fn computation(
        &self,
        step: &str,
        wanted: Option<&[Key]>,
        scratch: &Path,
    ) -> Result<StepReader> {
        let resources = Resources::new(StateBackend::Memory, MemoryBudget::new(BUDGET), scratch.to_owned())?;
        let (mut reader, mut names) =
            (StepReader { outline: StoredStep::default(), pieces: Vec::new(), resources }, BTreeSet::new());
        let mut has_checkpoint = false;
        for (slot, chain) in self.chains.iter().enumerate() {
            let in_slot = |key: &&Key| usize::from(key.group(self.chains.len() as u16)) == slot;
            let wanted: Option<Vec<_>> = wanted.map(|keys| keys.iter().filter(in_slot).cloned().collect());
            if let Some(manifest) = self.fetch(&mut reader, &**chain, step, wanted.as_deref()).await? {
                has_checkpoint = true;
                let has_state = |piece: &&_| matches!(Stored::from_piece(piece), Ok(Stored::Step(stored)) if !stored.is_union());
                names.extend(manifest.pieces.iter().filter(has_state).map(|piece| piece.step.clone()));
            }
        }
        if !has_checkpoint {
            return Err(self.too_early());
        }
        if !names.contains(step) {
            return Err(InspectError::UnknownStep {
                name: step.to_owned(),
                hint: did_you_mean(step, &names),
            }
            .into());
        }
        Ok(reader)
    }

    /// Returns the manifest that it read from.
    async fn fetch(
        &self,
        reader: &mut StepReader,
        chain: &dyn Storage,
        step: &str,
        wanted: Option<&[Key]>,
    ) -> Result<Option<Manifest>> {
        let mut manifest = self.manifest(chain).await?;
        for _ in 0..ATTEMPTS {
            let Some(current) = &manifest else { return Ok(None) };
            match reader.download(chain, current, step, wanted).await {
                Err(error) if error.kind() == ErrorKind::Damaged => {
                    let checkpoint = current.checkpoint;
                    manifest = self.manifest(chain).await?;
                    if manifest.as_ref().is_none_or(|newer| newer.checkpoint == checkpoint) {
                        return Err(error);
                    }
                }
                outcome => return outcome.map(|()| manifest),
            }
        }
        Err(InspectError::Outrun.into())
    }
}

impl StepReader {
    /// Adds all of a manifest's pieces, or none.
    async fn download(
        &mut self,
        chain: &dyn Storage,
        manifest: &Manifest,
        step: &str,
        wanted: Option<&[Key]>,
    ) -> Result<()> {
        let (mut pieces, all_groups) = (Vec::new(), manifest.key_groups as u16);
        let executor: &dyn Executor = &Threads::of_this_runtime();
        for piece in manifest.pieces.iter().filter(|piece| piece.step == step) {
            let Stored::Step(stored) = Stored::from_piece(piece)? else { continue };
            let groups = stored.first_group as u16..stored.end_group as u16;
            let is_here = |key: &&Key| groups.contains(&key.group(all_groups));
            let wanted: Option<Vec<_>> = wanted.map(|keys| keys.iter().filter(is_here).cloned().collect());
            self.outline = stored;
            if !piece.files.is_empty() && wanted.as_ref().is_none_or(|keys| !keys.is_empty()) {
                let folder =
                    needs_folder(&piece.files_format).then(|| self.resources.new_folder()).transpose()?;
                let snapshot =
                    download(chain, executor, piece, folder.map(|folder| Arc::new(folder) as Folder), None)
                        .await?;
                pieces.push(Downloaded { snapshot, groups: (groups, all_groups), wanted });
            }
        }
        self.pieces.append(&mut pieces);
        Ok(())
    }

    /// What the meaning of the state depends on.
    pub fn settings(&self) -> &BTreeMap<String, String> {
        &self.outline.settings
    }

    pub fn states(&self) -> impl Iterator<Item = StateReport<'_>> {
        let keyed = self.outline.states.iter().filter(|state| state.is_keyed());
        keyed.map(|state| StateReport { name: &state.name, is_external: state.kind == "external" })
    }

    /// Visits the wanted keys that have anything, or else all.
    pub fn for_each(&self, mut visit: impl FnMut(KeyState) -> Result<()>) -> Result<()> {
        for Downloaded { snapshot, groups: (groups, all_groups), wanted } in &self.pieces {
            let open = || SnapshotReader::open(&self.resources, snapshot, *all_groups);
            let (mut keys, mut pages) = (open()?, open()?);
            let mut report = |stored| {
                visit(KeyState::of(&self.outline.states, stored, |key, state, page| {
                    pages.page(key, state, page)
                })?)
            };
            match wanted {
                Some(wanted) => {
                    wanted.iter().try_for_each(|key| keys.get(key)?.map_or(Ok(()), &mut report))?
                }
                None => keys.for_each(groups.clone(), report)?,
            }
        }
        Ok(())
    }
}
