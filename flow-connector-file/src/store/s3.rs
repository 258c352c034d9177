//! A store in S3, through `object_store`.

use std::io::{self, BufWriter, Read, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use flow_core::{BoxError, Fallible};
use flow_format::FileBytes;
use flow_net::{Backoff, wait};
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use super::{Backend, Version, WriteFile};
use crate::error::FileError;
use crate::source::listing::Selection;

/// A larger file is uploaded in parts of this size, or in 10,000 if those would be more.
const PART: u64 = 8 << 20;

pub(super) fn is_option(name: &str) -> bool {
    name.parse::<AmazonS3ConfigKey>().is_ok()
}

#[derive(Clone)]
pub(super) struct S3 {
    client: Arc<AmazonS3>,
    bucket: String,
    /// With no slash at either end.
    prefix: String,
}

impl S3 {
    pub(super) fn new(address: &str, options: &[(String, String)]) -> Fallible<Self> {
        let (bucket, prefix) = address.split_once('/').unwrap_or((address, ""));
        // What fails for longer is reported, and tried again by the caller.
        let retry =
            RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        for (name, value) in options {
            let key = name.parse()?;
            if key == AmazonS3ConfigKey::Endpoint {
                builder = builder
                    .with_allow_http(value.starts_with("http://"))
                    .with_config(AmazonS3ConfigKey::S3Endpoint, value);
            }
            builder = builder.with_config(key, value);
        }
        let unusable =
            |source: BoxError| FileError::S3Settings { address: address.to_owned(), source }.boxed();
        Path::parse(prefix).map_err(|error| unusable(error.into()))?;
        let client = Arc::new(builder.build().map_err(|error| unusable(error.into()))?);
        Ok(Self { client, bucket: bucket.to_owned(), prefix: prefix.trim_matches('/').to_owned() })
    }

    fn key(&self, path: &str) -> Fallible<Path> {
        Ok(Path::parse(format!("{}/{path}", self.prefix).trim_matches('/'))?)
    }

    fn failed(&self, action: &'static str, key: &Path) -> impl FnOnce(object_store::Error) -> BoxError {
        let file = self.source_name(key.as_ref());
        move |source| FileError::S3 { action, file, source: source.into() }.boxed()
    }

    fn for_each_below(&self, folder: &Path, visit: &mut dyn FnMut(ObjectMeta) -> bool) -> Fallible {
        let mut listing = self.client.list(Some(folder));
        while wait(listing.try_next()).map_err(self.failed("list", folder))?.is_some_and(&mut *visit) {}
        Ok(())
    }

    fn head(&self, key: &Path) -> object_store::Result<Option<ObjectMeta>> {
        match wait(self.client.head(key)) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    fn put_in_parts(&self, key: &Path, mut file: impl Read, size: u64) -> Fallible {
        if self.head(key).map_err(self.failed("write", key))?.is_some() {
            return Ok(());
        }
        let mut upload = wait(self.client.put_multipart(key)).map_err(self.failed("write", key))?;
        let mut send = || {
            loop {
                let mut part = Vec::new();
                if file.by_ref().take(PART.max(size.div_ceil(10_000))).read_to_end(&mut part)? == 0 {
                    return wait(upload.complete()).map(drop).map_err(self.failed("write", key));
                }
                wait(upload.put_part(part.into())).map_err(self.failed("write", key))?;
            }
        };
        send().inspect_err(|_| drop(wait(upload.abort())))
    }
}

fn version(object: &ObjectMeta) -> Version {
    Version { size: object.size, tag: object.e_tag.as_ref().map(|tag| tag.trim_matches('"').to_owned()) }
}

/// Makes a request until it has an answer, or nobody wants that any more.
fn patiently<T, F: Future<Output = object_store::Result<T>>>(
    file: &str,
    is_abandoned: &AtomicBool,
    request: impl Fn() -> F,
) -> io::Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match wait(request()) {
            Err(error @ object_store::Error::Generic { .. }) if !is_abandoned.load(Relaxed) => {
                if backoff.is_worth_logging() {
                    tracing::warn!("waiting to read {file}; nothing is lost: {error}");
                }
                std::thread::sleep(backoff.next_pause());
            }
            Err(object_store::Error::Precondition { .. }) => {
                return Err(io::Error::other("it was replaced while it was read"));
            }
            outcome => return outcome.map_err(io::Error::other),
        }
    }
}

struct Object {
    store: S3,
    meta: ObjectMeta,
    is_abandoned: Arc<AtomicBool>,
}

impl FileBytes for Object {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        if len == 0 {
            return Ok(Vec::new());
        }
        let range = offset..offset + len as u64;
        let request = || async {
            let options = GetOptions {
                range: Some(range.clone().into()),
                if_match: self.meta.e_tag.clone(),
                ..GetOptions::default()
            };
            self.store.client.get_opts(&self.meta.location, options).await?.bytes().await
        };
        let bytes =
            patiently(&self.store.source_name(self.meta.location.as_ref()), &self.is_abandoned, request)?;
        if bytes.len() == len { Ok(bytes.into()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

impl Backend for S3 {
    fn source_name(&self, name: &str) -> String {
        format!("s3://{}/{name}", self.bucket)
    }

    fn list(&self, follows: bool) -> Fallible<Vec<(String, Version)>> {
        let selection = Selection::of_keys(&self.prefix)?;
        let start = Path::parse(selection.start())?;
        let mut files = Vec::new();
        self.for_each_below(&start, &mut |object| {
            // An empty object holds no rows, and is how a console marks a folder.
            if object.size > 0 && selection.has_key(object.location.as_ref()) {
                files.push((object.location.to_string(), version(&object)));
            }
            true
        })?;
        if files.is_empty() && !self.prefix.is_empty() && self.prefix == start.as_ref() {
            let only = self.head(&start).map_err(self.failed("read", &start))?;
            files.extend(only.map(|object| (self.prefix.clone(), version(&object))));
        }
        if files.is_empty() && !follows {
            return Err(FileError::NoMatch { pattern: self.source_name(&self.prefix) }.boxed());
        }
        files.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(files)
    }

    fn open(&self, name: &str, is_abandoned: Arc<AtomicBool>) -> Fallible<(Arc<dyn FileBytes>, Version)> {
        let key = Path::parse(name)?;
        let file = self.source_name(name);
        let meta =
            patiently(&file, &is_abandoned, || self.client.head(&key)).map_err(FileError::reading(&file))?;
        let version = version(&meta);
        Ok((Arc::new(Object { store: self.clone(), meta, is_abandoned }), version))
    }

    fn sink_name(&self, path: &str) -> PathBuf {
        self.source_name(format!("{}/{path}", self.prefix).trim_matches('/')).into()
    }

    fn walk(&self, folder: &str, visit: &mut dyn FnMut(&str) -> bool) -> Fallible {
        self.for_each_below(&self.key(folder)?, &mut |object| {
            visit(
                object
                    .location
                    .as_ref()
                    .strip_prefix(&self.prefix)
                    .unwrap_or_default()
                    .trim_start_matches('/'),
            )
        })
    }

    fn put(&self, path: &str, write: WriteFile<'_>) -> Fallible {
        let key = self.key(path)?;
        let mut whole = BufWriter::new(tempfile::spooled_tempfile(1 << 20));
        write(&mut whole)?;
        let mut whole = whole.into_inner().map_err(io::Error::from)?;
        let size = whole.stream_position()?;
        whole.rewind()?;
        if size > PART {
            return self.put_in_parts(&key, whole, size);
        }
        let mut bytes = Vec::with_capacity(size as usize);
        whole.read_to_end(&mut bytes)?;
        match wait(self.client.put_opts(&key, bytes.into(), PutMode::Create.into())) {
            Ok(_) => Ok(()),
            // S3 also says so while another request for the key is under way, which may yet fail.
            Err(object_store::Error::AlreadyExists { .. }) if matches!(self.head(&key), Ok(Some(_))) => {
                Ok(())
            }
            Err(error) => Err(self.failed("write", &key)(error)),
        }
    }

    fn delete(&self, path: &str) -> Fallible {
        let key = self.key(path)?;
        match wait(self.client.delete(&key)) {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(self.failed("delete", &key)(error)),
        }
    }
}
