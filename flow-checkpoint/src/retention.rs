//! Removes old manifests, and the data that no kept manifest holds.

use std::collections::{BTreeSet, HashSet};

use flow_core::{ErrorKind, Result};

use crate::chain::{self, Chain};
use crate::files::Uploader;
use crate::manifest::{DATA, Manifest, manifest_path, number_in};
use crate::storage::{Storage, failed};

pub(crate) async fn list_data(storage: &dyn Storage) -> Result<BTreeSet<String>> {
    Ok(storage.list(DATA).await.map_err(failed(storage, "list", DATA))?.into_iter().collect())
}

/// Keeps the newest `keep` manifests up to our own, and the files that `uploader` counts on. Call it only with no upload
/// under way.
///
/// We may have been replaced since. A successor starts from our latest manifest and writes under a higher claim,
/// so sparing those two spares everything of its.
pub(crate) async fn clean_up(chain: &Chain, keep: usize, uploader: &mut Uploader) -> Result<()> {
    if !chain.is_settled() {
        return Ok(());
    }
    let (storage, latest) = (&*chain.storage, chain.latest());
    let mut older: Vec<u64> =
        chain::numbers(storage).await?.into_iter().filter(|&n| n < chain.number).collect();
    older.sort_unstable();
    let kept = older.split_off(older.len().saturating_sub(keep.saturating_sub(1)));

    let parts_of =
        |manifest: &Manifest| manifest.files().flat_map(|file| file.parts()).map(|(path, _)| path).collect();
    let mut needed: HashSet<String> = parts_of(latest);
    for number in kept {
        match chain::read(storage, number).await {
            Ok(manifest) => needed.extend(manifest.as_ref().map(parts_of).unwrap_or_default()),
            // Nothing can resume from it, so it needs nothing.
            Err(error) if error.kind() == ErrorKind::Damaged => {}
            Err(error) => return Err(error),
        }
    }

    // A claim stays for good: it is what stops the owner before it, however long that one sleeps.
    let manifests =
        older.into_iter().filter(|number| latest.claims.binary_search(number).is_err()).map(manifest_path);
    let mut unneeded: Vec<String> = manifests.collect();
    let data = list_data(storage).await?;
    uploader.forget_missing(&data);
    needed.extend(uploader.stored_parts());
    let ours_to_remove = |path: &String| number_in(path).is_some_and(|claim| claim <= latest.claim());
    unneeded.extend(data.into_iter().filter(|path| ours_to_remove(path) && !needed.contains(path)));
    for paths in unneeded.chunks(8) {
        let deletions = paths
            .iter()
            .map(|path| async move { storage.delete(path).await.map_err(failed(storage, "delete", path)) });
        futures::future::try_join_all(deletions.collect::<Vec<_>>()).await?;
    }
    Ok(())
}
