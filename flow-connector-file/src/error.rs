//! What can go wrong with files.

use std::path::{Path, PathBuf};

use flow_core::{BoxError, Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("cannot read {file}: {source}; check the source's `path`, and that the file is whole")]
    Read { file: String, source: std::io::Error },
    #[error("no file matches {pattern}; check the source's `path`, or set `follow` to wait for files")]
    NoMatch { pattern: String },
    #[error("{pattern} is not a valid pattern: {source}")]
    Pattern { pattern: String, source: glob::PatternError },
    #[error("the name of {file:?} is not UTF-8; rename it")]
    Name { file: PathBuf },
    #[error(
        "`{scheme}://` is not supported here. A `path` is local or, for a `StoreSource` or a `StoreSink` with the feature `s3`, starts with s3://. Mount or copy the files, and give that path"
    )]
    Scheme { scheme: String },
    #[cfg(feature = "s3")]
    #[error(
        "write s3://BUCKET/PREFIX; an endpoint and keys belong in the `AWS_` variables, or in the S3 options"
    )]
    Bucket,
    #[error("`{name}` is not an S3 option, or the `path` does not start with s3://")]
    S3Option { name: String },
    #[cfg(feature = "s3")]
    #[error("cannot use s3://{address}: {source}")]
    S3Settings { address: String, source: BoxError },
    #[cfg(feature = "s3")]
    #[error("cannot {action} {file}: {source}; check the bucket, the endpoint and the keys")]
    S3 { action: &'static str, file: String, source: BoxError },
    #[error(
        "only records that are rows, or that a `RowMapping` makes rows of, can be partitioned by their columns"
    )]
    NeedsColumns,
    #[error("{file}: {source}")]
    InFile { file: String, source: BoxError },
    #[error(
        "a row would go to the folder {folders:.80}..., whose name is too long; partition by a shorter value"
    )]
    LongFolder { folders: String },
    #[error(
        "the checkpoint holds rows for `{stored}` files, and the sink now writes `{now}`; put its format back, stop the job cleanly, and then change it"
    )]
    OtherFormat { stored: String, now: String },
    #[error("`{label}` is not an encoding; try utf-8, utf-16le, windows-1252 or shift_jis")]
    UnknownEncoding { label: String },
    #[error("files of this format are not text, so they have no `encoding`")]
    EncodingOfBytes,
    #[error("{file}:{line}: the text is not valid {encoding}; correct the source's `encoding`")]
    Malformed { file: String, line: u64, encoding: &'static str },
    #[error(
        "{file} {change} since it was read; put it back as it was, give new rows a new file, or start over with `--fresh`"
    )]
    Changed { file: String, change: &'static str },
    #[error(
        "{file} was truncated or rewritten since it was read, and no copy of it lies beside it, so rows may be missing. Put such a copy into its folder, or to read it from its start set the source's `skip_lost: [{loss}]`"
    )]
    Rewritten { file: String, loss: String },
    #[error(
        "{file} is gone, and no checkpoint has all its rows. Put it, or a compressed copy, back into its folder, or to go on without it set the source's `skip_lost: [{loss}]`"
    )]
    Gone { file: String, loss: String },
    #[error(
        "{file} is the same file as {first}, and would be read twice; rename or link files only into or out of the source's `path`, and write unfinished ones under a name that starts with `.`"
    )]
    SecondName { file: String, first: String },
    #[error(
        "the source's `path` now has {file} and not {stored}, which the checkpoint knows; if they are one file it would be read twice, so spell the path as before, or move {stored} away"
    )]
    Respelled { stored: String, file: String },
    #[error("cannot write {file}: {source}; make room or mend the rights, then run again to resume")]
    Write { file: PathBuf, source: std::io::Error },
    #[error(
        "{folder} holds earlier output, such as {example}; move it away, or give the sink another `path`"
    )]
    Used { folder: PathBuf, example: String },
    #[error(
        "another job has committed files to {folder}, so this one could repeat its rows. If that job's checkpoints are lost, restore them. Otherwise give the sink another `path`, or remove {ledger} to write there all the same"
    )]
    UsedBefore { folder: PathBuf, ledger: PathBuf },
    #[error("another job is writing to {folder}; stop it, or give the sink another `path`")]
    Busy { folder: PathBuf },
    #[error(
        "rows were committed to {folder} after the savepoint, as {example} shows, and would come twice; start from a later savepoint, or give the sink another `path`"
    )]
    PastSavepoint { folder: PathBuf, example: PathBuf },
    #[error(
        "{file} is gone, though the checkpoint holds its rows; put it back, or start over with `--fresh`. If its rows have been delivered, create an empty {committed} to go on"
    )]
    Lost { file: PathBuf, committed: PathBuf },
    #[error(
        "{file} is damaged: it is not what the checkpoint recorded. Put back a good copy, or start over with `--fresh`. To commit it as it is, rename it to {committed}"
    )]
    Damaged { file: PathBuf, committed: PathBuf },
    #[error(
        "{file} shows a commit after checkpoint {checkpoint}, the newest that is left, so rows would come twice; restore the newer checkpoints, or remove such files"
    )]
    Ahead { file: PathBuf, checkpoint: u64 },
    #[error(
        "the checkpoint holds {what} that this release cannot read; use the release, and the kind of connector, that wrote it"
    )]
    Unreadable { what: &'static str },
}

impl FileError {
    pub(crate) fn reading(file: &str) -> impl Fn(std::io::Error) -> BoxError {
        |source| Self::Read { file: file.to_owned(), source }.boxed()
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(std::io::Error) -> BoxError {
        |source| Self::Write { file: path.to_owned(), source }.boxed()
    }

    pub(crate) fn boxed(self) -> BoxError {
        Error::from(self).into()
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        use FileError::*;
        let kind = match error {
            SecondName { .. }
            | Read { .. }
            | NoMatch { .. }
            | Name { .. }
            | Malformed { .. }
            | Rewritten { .. }
            | Gone { .. }
            | Changed { .. } => ErrorKind::Input,
            Respelled { .. }
            | Pattern { .. }
            | UnknownEncoding { .. }
            | EncodingOfBytes
            | Scheme { .. }
            | Used { .. }
            | UsedBefore { .. }
            | Busy { .. }
            | PastSavepoint { .. } => ErrorKind::Invalid,
            InFile { .. } | LongFolder { .. } => ErrorKind::Input,
            NeedsColumns | S3Option { .. } | OtherFormat { .. } => ErrorKind::Invalid,
            #[cfg(feature = "s3")]
            Bucket | S3Settings { .. } => ErrorKind::Invalid,
            #[cfg(feature = "s3")]
            S3 { .. } => ErrorKind::Unavailable,
            Write { .. } => ErrorKind::Unavailable,
            Lost { .. } | Damaged { .. } | Ahead { .. } | Unreadable { .. } => ErrorKind::Damaged,
        };
        Self::new(kind, error)
    }
}

/// Refuses a path such as `s3://bucket/key`, which would otherwise mean a local folder named `s3:`.
pub(crate) fn check_is_local(path: &std::path::Path) -> flow_core::Result<()> {
    match path.to_string_lossy().split_once("://").filter(|(scheme, _)| !scheme.contains('/')) {
        Some((scheme, _)) => Err(FileError::Scheme { scheme: scheme.to_owned() }.into()),
        None => Ok(()),
    }
}
