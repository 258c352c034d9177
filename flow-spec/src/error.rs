//! What can be wrong with a document as a whole.

pub(crate) use flow_options::engine::{Checked, Fault, Place};
pub(crate) use flow_options::{PlacedError as DocumentError, Size};

#[derive(Debug, thiserror::Error)]
pub(crate) enum DocumentFault {
    #[error("more than {limit} computations follow one another here; combine some of them")]
    TooLong { limit: usize },
    #[error(
        "the document, with its aliases expanded, is larger than {limit}; raise `limits.document_size` to allow that"
    )]
    TooLarge { limit: Size },
    #[error("computations read each other in a circle: {}", names.join(" reads "))]
    Circle { names: Vec<String> },
    #[error("cannot read the document: {source}")]
    Read { source: std::io::Error },
}
