//! What a source, a sink or a format can do.

/// The kinds of change in a stream, from the fewest to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changes {
    /// Rows are only added.
    #[default]
    Inserts,
    /// A row also replaces or deletes the one that has its key.
    Upserts,
    /// A row may also be taken back, whole.
    Retractions,
}

/// What a source, a sink or a format can do with the options that it has. The default is the least.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Abilities {
    /// What it gives, or the most that it takes.
    pub changes: Changes,
    /// The columns by which it keeps rows in order, or replaces them.
    pub key: Vec<String>,
    /// Whether it reads the same rows if the schema leaves out columns that nothing needs.
    pub skips_columns: bool,
    /// Of a format: whether it has room for one column only.
    pub has_one_column: bool,
    /// Of a format: whether its messages are text with no line end. A file has such messages one a line, and others each
    /// after its length.
    pub is_text: bool,
}
