//! Files that carry their own schema, and are of use only once they are whole, such as Parquet's.

use std::io::{self, Write};
use std::sync::Arc;

use flow_core::{Fallible, Row, Schema};

use crate::Limits;

/// A file that does not change, wherever it is kept. A read may wait for a network.
pub trait FileBytes: Send + Sync {
    /// How many bytes it has.
    fn size(&self) -> u64;

    /// The `len` bytes from `offset` on, all of which it must have.
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>>;
}

impl FileBytes for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let part = self.get(offset as usize..).and_then(|rest| rest.get(..len));
        part.map(<[u8]>::to_vec).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

/// The rows of one file. An error is a bad row, unless it is a [`flow_core::Error`], after which the file cannot be read on.
pub type RowsOfFile = Box<dyn Iterator<Item = Fallible<Row>>>;

/// Appends a row in the form in which it waits for its file. It fails for a row that the format cannot hold.
pub type Stage = Arc<dyn Fn(&Row, &mut Vec<u8>) -> Fallible + Send + Sync>;

/// How the rows of one schema wait in checkpoints until there are enough for a file.
#[derive(Clone)]
#[non_exhaustive]
pub struct Staging {
    /// What [`ContainerFormat::assemble`] needs to know of them, such as their schema. It is stored, and so are the rows.
    pub layout: String,
    /// Adds one.
    pub stage: Stage,
}

impl Staging {
    /// Rows of `layout` that `stage` adds.
    pub fn new(layout: String, stage: Stage) -> Self {
        Self { layout, stage }
    }
}

flow_core::debug_by_name!(for Staging);

/// Staged rows, one after another.
#[derive(Debug)]
#[non_exhaustive]
pub struct Chunk {
    /// How many there are.
    pub rows: u64,
    /// Their bytes.
    pub bytes: Vec<u8>,
}

impl Chunk {
    /// So many rows, as `bytes`.
    pub fn new(rows: u64, bytes: Vec<u8>) -> Self {
        Self { rows, bytes }
    }
}

/// The staged rows of one file.
pub type Chunks<'a> = dyn Iterator<Item = io::Result<Chunk>> + 'a;

/// A format whose files carry their own schema. All its methods may block.
pub trait ContainerFormat: Send + Sync + 'static {
    /// What the names of its files end in.
    fn extension(&self) -> &str;

    /// The columns that a file has.
    fn schema_of(&self, file: Arc<dyn FileBytes>) -> Fallible<Schema>;

    /// Reads the columns of `schema`, after the first `skip` rows.
    fn read(
        &self,
        file: Arc<dyn FileBytes>,
        schema: Schema,
        limits: Limits,
        skip: u64,
    ) -> Fallible<RowsOfFile>;

    /// Prepares to write rows of `schema`, or refuses columns that it cannot hold.
    fn staging(&self, schema: Schema) -> Fallible<Staging>;

    /// Writes a whole file of rows that were staged under `layout`, perhaps by an earlier release.
    fn assemble(&self, layout: &str, chunks: &mut Chunks<'_>, out: &mut (dyn Write + Send)) -> Fallible;

    /// What reading has found worth telling, such as a column that no file had.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}
