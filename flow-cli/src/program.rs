//! What a job's file is: a SQL script or a document.

use std::path::Path;

use flow_core::Result;
use flow_runtime::Pipeline;
use flow_spec::{Document, Registry};
use flow_sql::Script;

pub(crate) enum Program {
    Script(Script),
    Document(Document),
}

impl Program {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql")) {
            true => Script::load(path).map(Self::Script),
            false => Document::load(path).map(Self::Document),
        }
    }

    pub(crate) fn compile(&self, registry: &Registry) -> Result<Pipeline> {
        match self {
            Self::Script(script) => script.compile(registry),
            Self::Document(document) => document.compile(registry),
        }
    }

    pub(crate) fn explain(&self, registry: &Registry) -> Result<String> {
        match self {
            Self::Script(script) => script.explain(registry),
            Self::Document(document) => document.explain(registry),
        }
    }

    pub(crate) fn fingerprint(&self) -> Result<String> {
        match self {
            Self::Script(script) => script.fingerprint(),
            Self::Document(document) => crate::fingerprint::fingerprint(document),
        }
    }
}
