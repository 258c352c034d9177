//! The limits that a document may set for itself and for its rows.

use serde::Deserialize;

use flow_options::Size;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) row_size: Size,
    pub(crate) nesting: usize,
    pub(crate) partial_matches: usize,
    pub(crate) document_size: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            row_size: Size(flow_format::engine::ROW_SIZE),
            nesting: flow_format::engine::NESTING,
            partial_matches: 100_000,
            document_size: Size(4 << 20),
        }
    }
}
