//! Storage in a folder or in S3, through `object_store`.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path as LocalPath, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use flow_core::Fallible;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use super::{PathIsTaken, Storage};
use crate::manifest::{DATA, MANIFESTS};

struct Objects {
    store: Box<dyn ObjectStore>,
    name: String,
    folder: Option<PathBuf>,
}

/// Checkpoints hold users' rows, so no other account may read them.
fn create_private_folder(path: &LocalPath) -> std::io::Result<()> {
    let missing: Vec<_> =
        path.ancestors().take_while(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()).collect();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    missing.iter().try_for_each(|folder| fs::File::open(folder.join(".."))?.sync_all())
}

pub(super) fn folder(path: &LocalPath) -> Result<Arc<dyn Storage>, String> {
    create_private_folder(path).map_err(|error| error.to_string())?;
    let store = LocalFileSystem::new_with_prefix(path).map_err(|error| error.to_string())?.with_fsync(true);
    Ok(Arc::new(Objects {
        store: Box::new(store),
        name: path.display().to_string(),
        folder: Some(path.to_owned()),
    }))
}

#[cfg(feature = "s3")]
pub(super) fn s3(url: &str, options: &[(String, String)]) -> Result<Arc<dyn Storage>, String> {
    use object_store::RetryConfig;
    use object_store::aws::AmazonS3Builder;
    use object_store::prefix::PrefixStore;

    let rest = url.trim_start_matches("s3://");
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    // The coordinator tries again at the next checkpoint, and says so, which long silent retries here would hide.
    let retry = RetryConfig {
        max_retries: 4,
        retry_timeout: std::time::Duration::from_secs(20),
        ..Default::default()
    };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
    for (name, value) in options {
        builder =
            builder.with_config(name.parse().map_err(|_| format!("`{name}` is not an S3 option"))?, value);
    }
    let prefix = Path::parse(prefix).map_err(|error| error.to_string())?;
    let store = PrefixStore::new(builder.build().map_err(|error| error.to_string())?, prefix);
    Ok(Arc::new(Objects { store: Box::new(store), name: url.trim_end_matches('/').to_owned(), folder: None }))
}

impl Objects {
    async fn write(&self, path: &str, bytes: Bytes, mode: PutMode) -> Fallible {
        let local = self.folder.as_ref().map(|folder| folder.join(path));
        local.as_deref().and_then(LocalPath::parent).map_or(Ok(()), create_private_folder)?;
        match self.store.put_opts(&Path::from(path), bytes.into(), mode.into()).await {
            Err(object_store::Error::AlreadyExists { .. }) => return Err(PathIsTaken.into()),
            outcome => outcome?,
        };
        // The folder is what keeps others out. This is for a copy of the file, and not every file system has modes.
        local.inspect(|file| drop(fs::set_permissions(file, fs::Permissions::from_mode(0o600))));
        Ok(())
    }
}

impl Storage for Objects {
    fn name_of(&self, path: &str) -> String {
        if path.is_empty() { self.name.clone() } else { format!("{}/{path}", self.name) }
    }

    fn get<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible<Option<Bytes>>> {
        Box::pin(async move {
            match self.store.get(&Path::from(path)).await {
                Ok(found) => Ok(Some(found.bytes().await?)),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error.into()),
            }
        })
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        Box::pin(self.write(path, bytes, PutMode::Overwrite))
    }

    fn create<'a>(&'a self, path: &'a str, bytes: Bytes) -> BoxFuture<'a, Fallible> {
        Box::pin(self.write(path, bytes, PutMode::Create))
    }

    fn list<'a>(&'a self, folder: &'a str) -> BoxFuture<'a, Fallible<Vec<String>>> {
        let listing = self.store.list(Some(&Path::from(folder))).map_ok(|object| object.location.to_string());
        Box::pin(async { Ok(listing.try_collect().await?) })
    }

    fn delete<'a>(&'a self, path: &'a str) -> BoxFuture<'a, Fallible> {
        self.delete_all(vec![path.to_owned()])
    }

    /// S3 takes a thousand in one request.
    fn delete_all(&self, paths: Vec<String>) -> BoxFuture<'_, Fallible> {
        let outcomes =
            self.store.delete_stream(futures::stream::iter(paths).map(|path| Ok(Path::from(path))).boxed());
        let outcomes = outcomes.map(|outcome| match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        });
        Box::pin(outcomes.try_collect())
    }

    /// A killed process leaves the file that it was writing as `NAME#N`. What cannot be removed now will be later.
    fn sweep(&self, folder: &str, claim: u64) {
        let Some(root) = self.folder.as_ref().map(|root| root.join(folder)) else { return };
        let entries =
            |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let older = |path: &PathBuf| {
            name(path).get(..20).and_then(|n| n.parse::<u64>().ok()).is_some_and(|n| n < claim)
        };
        let owners: Vec<PathBuf> = entries(root.join(DATA)).filter(older).collect();
        let files =
            entries(root.join(MANIFESTS)).filter(older).chain(owners.iter().cloned().flat_map(entries));
        files.filter(|path| name(path).contains('#')).for_each(|path| drop(fs::remove_file(path)));
        // Only an empty folder can be removed this way.
        owners.iter().for_each(|owner| drop(fs::remove_dir(owner)));
    }
}
