//! Manifests form a numbered chain, and each number can be written only once. That is all the fencing there is:
//! a new owner takes the next number, so the old one's next write fails.

use std::sync::Arc;

use bytes::Bytes;
use flow_core::{ErrorKind, Result};

use crate::error::CheckpointError;
use crate::manifest::{DATA, MANIFESTS, Manifest, SAVED, data_prefix, manifest_path, number_in};
use crate::storage::{PathIsTaken, Storage, failed};

/// How often to start over when a live owner moves the chain on between two of our steps.
const ATTEMPTS: usize = 50;

/// The newest manifest and its number. A damaged one is an error, never a reason to take an older one.
pub async fn newest(storage: &dyn Storage) -> Result<Option<(u64, Manifest)>> {
    for _ in 0..ATTEMPTS {
        let Some(number) = newest_number(storage).await? else {
            // Data is written only after a claim, except when a job starts from a savepoint, under claim 1.
            let data = storage.list(DATA).await.map_err(failed(storage, "list", DATA))?;
            if !data.iter().any(|path| number_in(path).is_some() && !path.contains(SAVED)) {
                return Ok(None);
            }
            if newest_number(storage).await?.is_some() {
                continue;
            }
            let fault = "is gone, though checkpoint data is there".to_owned();
            return Err(CheckpointError::Damaged { file: storage.name_of(MANIFESTS), fault }.into());
        };
        if let Some(manifest) = read(storage, number).await? {
            return Ok(Some((number, manifest)));
        }
    }
    Err(CheckpointError::Contended { location: storage.name_of("") }.into())
}

/// The newest manifest of each checkpoint whose files clean-up has left, oldest first.
pub async fn kept_checkpoints(storage: &dyn Storage) -> Result<Vec<Manifest>> {
    let Some((newest, manifest)) = newest(storage).await? else { return Ok(Vec::new()) };
    let mut kept = vec![manifest];
    // Clean-up leaves an unbroken row of the newest. Claims stay too, but may have lost their files,
    // and only repeat the manifest before them.
    for number in (1..newest).rev() {
        match read(storage, number).await {
            Ok(Some(older)) if older.job_id == kept[0].job_id => {
                kept.extend((older.claim() != number).then_some(older))
            }
            Err(error) if error.kind() != ErrorKind::Damaged => return Err(error),
            _ => break,
        }
    }
    kept.dedup_by_key(|manifest| manifest.checkpoint);
    Ok(kept.into_iter().filter(|manifest| manifest.checkpoint > 0).rev().collect())
}

/// Fails if the job has a newer owner than that of `claim`.
pub async fn check_claim(storage: &dyn Storage, claim: u64) -> Result<()> {
    match newest(storage).await?.map(|(_, manifest)| manifest.claim()).filter(|newest| *newest != claim) {
        Some(newer) => Err(CheckpointError::Replaced { file: storage.name_of(&manifest_path(newer)) }.into()),
        None => Ok(()),
    }
}

/// [`check_claim`] for a sink, which may ask from a thread of its own.
pub fn claim_of(storage: Arc<dyn Storage>, number: u64) -> flow_core::Claim {
    let runtime = tokio::runtime::Handle::try_current().ok();
    flow_core::engine::claim(move || {
        let _inside = runtime.as_ref().map(tokio::runtime::Handle::enter);
        futures::executor::block_on(check_claim(&*storage, number))
    })
}

pub(crate) async fn newest_number(storage: &dyn Storage) -> Result<Option<u64>> {
    Ok(numbers(storage).await?.into_iter().max())
}

pub(crate) async fn numbers(storage: &dyn Storage) -> Result<Vec<u64>> {
    let paths = storage.list(MANIFESTS).await.map_err(failed(storage, "list", MANIFESTS))?;
    Ok(paths.iter().filter_map(|path| number_in(path)).collect())
}

pub(crate) async fn read(storage: &dyn Storage, number: u64) -> Result<Option<Manifest>> {
    let path = manifest_path(number);
    let bytes = storage.get(&path).await.map_err(failed(storage, "read", &path))?;
    Ok(bytes.map(|bytes| Manifest::from_file(&bytes, storage.name_of(&path))).transpose()?)
}

/// Writes manifest `number`, and says whether it is ours. After an error, either may turn out to be so.
pub(crate) async fn create(storage: &dyn Storage, number: u64, bytes: Bytes) -> Result<bool> {
    let path = manifest_path(number);
    let Err(error) = storage.create(&path, bytes.clone()).await else { return Ok(true) };
    // Even "it exists" may be the answer to our own retry, so only reading it back can tell.
    match storage.get(&path).await {
        Ok(Some(stored)) => Ok(stored == bytes),
        Ok(None) | Err(_) => Err(failed(storage, "write", &path)(error).into()),
    }
}

/// Some S3 servers ignore `If-None-Match`, and two owners would then both commit. Writing our own claim a second time
/// finds that out, and changes nothing even there.
async fn check_refuses_overwrites(storage: &dyn Storage, number: u64, claim: &Manifest) -> Result<()> {
    let path = manifest_path(number);
    match storage.create(&path, claim.to_file().into()).await {
        Err(error) if error.is::<PathIsTaken>() => Ok(()),
        Err(error) => Err(failed(storage, "write", &path)(error).into()),
        Ok(()) => Err(CheckpointError::NoFencing { location: storage.name_of("") }.into()),
    }
}

/// Who is about to claim.
#[derive(Debug, Clone, Copy)]
pub struct Writer {
    pub claim: u64,
    pub token: u64,
}

impl Writer {
    pub(crate) fn data_prefix(self) -> String {
        data_prefix(self.claim, self.token)
    }
}

/// The right to write a job's next manifest.
pub struct Chain {
    pub(crate) storage: Arc<dyn Storage>,
    /// The number of `latest`.
    pub(crate) number: u64,
    latest: Manifest,
    /// A manifest that may or may not have been written as the next number.
    uncertain: Option<Manifest>,
}

impl Chain {
    /// Takes the job over. `contents` sees the newest manifest, and gives the one to go on from, or none to
    /// leave the job alone. With `start_over`, a newest manifest that is damaged counts as none.
    pub async fn claim<F>(
        storage: Arc<dyn Storage>,
        token: u64,
        start_over: bool,
        mut contents: impl FnMut(Option<Manifest>, Writer) -> F,
    ) -> Result<Option<Self>>
    where
        F: Future<Output = Result<Option<Manifest>>>,
    {
        for _ in 0..ATTEMPTS {
            let (previous, manifest, mut claims) = match newest(&*storage).await {
                Ok(Some((number, manifest))) => (number, Some(manifest.clone()), manifest.claims),
                Ok(None) => (0, None, Vec::new()),
                Err(error) if start_over && error.kind() == ErrorKind::Damaged => {
                    // Any of them may be a claim.
                    let mut all = numbers(&*storage).await?;
                    all.sort_unstable();
                    (all.last().copied().unwrap_or(0), None, all)
                }
                Err(error) => return Err(error),
            };
            let number = previous + 1;
            claims.push(number);
            let Some(contents) = contents(manifest, Writer { claim: number, token }).await? else {
                return Ok(None);
            };
            let latest = Manifest { claims, token, ..contents };
            // The number may be free only because clean-up has passed it, so look for a newer one afterwards.
            if create(&*storage, number, latest.to_file().into()).await?
                && newest_number(&*storage).await? == Some(number)
            {
                check_refuses_overwrites(&*storage, number, &latest).await?;
                return Ok(Some(Self { storage, number, latest, uncertain: None }));
            }
        }
        Err(CheckpointError::Contended { location: storage.name_of("") }.into())
    }

    /// The newest manifest that is known to be durable.
    pub fn latest(&self) -> &Manifest {
        &self.latest
    }

    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.storage
    }

    pub(crate) fn writer(&self) -> Writer {
        Writer { claim: self.latest.claim(), token: self.latest.token }
    }

    /// Makes `manifest` durable. It is safe to drop the future, and to call this again after an error.
    pub async fn append(&mut self, manifest: Manifest) -> Result<()> {
        // An uncertain write is repeated as it was. Had it landed, a successor might have built on it and cleaned
        // it away, and anything else written under its number would look durable without being in the chain.
        self.settle().await?;
        self.uncertain = Some(manifest);
        self.settle().await
    }

    async fn settle(&mut self) -> Result<()> {
        let Some(manifest) = &self.uncertain else { return Ok(()) };
        if !create(&*self.storage, self.number + 1, manifest.to_file().into()).await? {
            return Err(CheckpointError::Replaced {
                file: self.storage.name_of(&manifest_path(self.number + 1)),
            }
            .into());
        }
        self.latest = self.uncertain.take().unwrap_or_default();
        self.number += 1;
        Ok(())
    }

    /// A successor's claim takes the next number, and stays for good.
    pub(crate) async fn check_not_replaced(&self) -> Result<()> {
        let (storage, next) = (&*self.storage, manifest_path(self.number + 1));
        match storage.get(&next).await.map_err(failed(storage, "read", &next))? {
            Some(_) => Err(CheckpointError::Replaced { file: storage.name_of(&next) }.into()),
            None => Ok(()),
        }
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.uncertain.is_none()
    }
}
