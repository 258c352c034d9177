//! A document: read, within its limits, and not yet checked.

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

use flow_core::{Decimal, Result};
use flow_options::Size;
use flow_plan::engine::{EmptyStandIns, Plan, StandIns};
use flow_runtime::Pipeline;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::error::{Checked, DocumentFault, Fault, Place};
use crate::limits::Limits;
use crate::tree::{Content, Cursor, Entry, MAX_NESTING, Node, Scalar, Syntax, Variables};
use crate::{Outline, Registry, compile, tree, ytsaurus};

/// The most that is read before the document's own limit is known.
const MAX_TEXT: Size = Size(256 << 20);

/// A pipeline document, or a YTsaurus Flow spec. Errors about one have a [`DocumentError`](crate::DocumentError)
/// as their cause.
#[derive(Clone)]
pub struct Document {
    root: Node,
    file: Option<String>,
    variables: Variables,
    pub(crate) base: PathBuf,
}

flow_core::debug_by_name!(for Document);

impl Document {
    /// Reads a file, as JSON or YSON if its extension says so and as YAML otherwise. Relative paths in it start
    /// at its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, file) = (path.as_ref(), path.as_ref().display().to_string());
        let syntax = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "json" => Syntax::Json,
            Some(extension) if extension == "yson" => Syntax::Yson,
            _ => Syntax::Yaml,
        };
        let root = std::fs::File::open(path)
            .map_err(unreadable)
            .and_then(read_text)
            .and_then(|text| parse(&text, syntax));
        Ok(Self::new(root, Some(file))?.relative_to(path.parent().unwrap_or(Path::new(""))))
    }

    /// Reads text.
    pub fn parse(text: &str, syntax: Syntax) -> Result<Self> {
        Self::new(parse(text, syntax), None)
    }

    /// Reads text to its end.
    pub fn from_reader(reader: impl Read, syntax: Syntax) -> Result<Self> {
        Self::new(read_text(reader).and_then(|text| parse(&text, syntax)), None)
    }

    /// Takes a tree that is parsed already.
    pub fn from_json(tree: &Json) -> Result<Self> {
        Self::new(Ok(tree::from_value(tree)), None)
    }

    fn new(root: Checked<Node>, file: Option<String>) -> Result<Self> {
        let root = root.map_err(|error| error.in_file(file.as_deref()))?;
        let document = Self { root, file, variables: Variables::new(), base: PathBuf::new() };
        document.checked(document.limits()).map(|_| document)
    }

    /// Makes relative paths start at `folder`.
    #[must_use]
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// Gives `${name}` a value, in place of the environment's.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// The job's name: the document's `name`, or else that of its file.
    pub fn name(&self) -> Result<String> {
        let stem = || Some(Path::new(self.file.as_ref()?).file_stem()?.to_string_lossy().into_owned());
        let name = self
            .checked(self.cursor().optional::<String>("name"))?
            .or_else(stem)
            .unwrap_or_else(|| "pipeline".to_owned());
        // It names the folder of the checkpoints.
        if name.trim_matches('.').is_empty() || name.contains(['/', '\\']) || name.contains(char::is_control)
        {
            return self.checked(Err(self
                .cursor()
                .get("name")
                .unwrap_or(self.cursor())
                .expected("a name without slashes")));
        }
        Ok(name)
    }

    /// Checks it and builds its pipeline. No source or sink is touched until that runs.
    pub fn compile(&self, registry: &Registry) -> Result<Pipeline> {
        self.build(registry, None).map(|(pipeline, _)| pipeline)
    }

    /// Checks it and lists its streams and computations. The options of sources and sinks are not looked at, so
    /// the registry needs only functions.
    pub fn outline(&self, registry: &Registry) -> Result<Outline> {
        match self.is_ytsaurus_spec() {
            true => self.checked(ytsaurus::outline(Cursor { node: &self.root, variables: None }, registry)),
            false => self.build(registry, Some(&mut EmptyStandIns)).map(|(_, plan)| plan.outline),
        }
    }

    /// Checks it and describes its steps, as `flow explain` does.
    pub fn explain(&self, registry: &Registry) -> Result<String> {
        self.build(registry, None).map(|(_, plan)| plan.explain())
    }

    /// Whether it is a YTsaurus Flow spec, which has an outline but cannot be run.
    #[doc(hidden)]
    pub fn is_ytsaurus_spec(&self) -> bool {
        self.cursor().get("spec").is_some()
    }

    /// The tree, with variables as they are written. What JSON cannot hold comes as `{"$double": "nan"}`,
    /// `{"$bytes": HEX}` and `{"$attributes": ..., "$value": ...}`.
    pub fn to_json(&self) -> Json {
        to_json(&self.root)
    }

    #[doc(hidden)]
    pub fn compile_with(&self, registry: &Registry, stand_ins: &mut dyn StandIns) -> Result<Pipeline> {
        self.build(registry, Some(stand_ins)).map(|(pipeline, _)| pipeline)
    }

    /// The documents of a file that has one, or a list of them. A `.jsonl` or `.ndjson` file has one a line.
    #[doc(hidden)]
    pub fn load_list(path: &Path) -> Result<Vec<Self>> {
        let has_lines =
            |extension: &OsStr| ["jsonl", "ndjson"].iter().any(|known| extension.eq_ignore_ascii_case(known));
        if !path.extension().is_some_and(has_lines) {
            let Self { root, file, variables, base } = Self::load(path)?;
            let items =
                Cursor { node: &root, variables: None }.items().into_iter().map(|item| item.node.clone());
            return Ok(items
                .map(|root| Self {
                    root,
                    file: file.clone(),
                    variables: variables.clone(),
                    base: base.clone(),
                })
                .collect());
        }
        let file = path.display().to_string();
        let text = std::fs::File::open(path).map_err(unreadable).and_then(read_text);
        let text = text.map_err(|error| error.in_file(Some(&file)))?;
        let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
        // The empty lines before it give each the number that it has in the file.
        lines
            .map(|(index, line)| {
                Self::new(parse(&("\n".repeat(index) + line), Syntax::Json), Some(file.clone()))
            })
            .collect()
    }

    /// The document that is under `key`.
    #[doc(hidden)]
    pub fn part(&self, key: &str) -> Option<Self> {
        self.cursor().get(key).map(|part| Self { root: part.node.clone(), ..self.clone() })
    }

    /// Reads the tree with serde.
    #[doc(hidden)]
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        self.checked(Cursor { node: &self.root, variables: Some(&self.variables) }.read())
    }

    /// The same tree with each number as text if a double would lose digits of it.
    #[doc(hidden)]
    #[must_use]
    pub fn with_exact_numbers(&self) -> Self {
        Self { root: with_exact_numbers(&self.root), ..self.clone() }
    }

    /// Like `read`, with variables left as they are written.
    #[doc(hidden)]
    pub fn read_verbatim<T: DeserializeOwned>(&self) -> Result<T> {
        self.checked(Cursor { node: &self.root, variables: None }.read())
    }

    pub(crate) fn build(
        &self,
        registry: &Registry,
        stand_ins: Option<&mut dyn StandIns>,
    ) -> Result<(Pipeline, Plan)> {
        let (name, limits) = (self.name()?, self.checked(self.limits())?);
        self.checked(compile::on_deep_stack(|| {
            let watched = stand_ins.as_ref().map(|stand_ins| stand_ins.watched_streams());
            let plan = compile::compile(self.cursor(), &self.base, &name, limits, registry, watched)?;
            Ok((plan.lower(registry, stand_ins)?, plan))
        })?)
    }

    pub(crate) fn cursor(&self) -> Cursor<'_> {
        Cursor { node: &self.root, variables: Some(&self.variables) }
    }

    pub(crate) fn checked<T>(&self, outcome: Checked<T>) -> Result<T> {
        outcome.map_err(|error| error.in_file(self.file.as_deref()))
    }

    fn limits(&self) -> Checked<Limits> {
        let root = self.cursor();
        let limits: Limits = root.optional("limits")?.unwrap_or_default();
        if !(8..=MAX_NESTING).contains(&limits.nesting) {
            return Err(root
                .require("limits")?
                .require("nesting")?
                .expected(format_args!("a number from 8 to {MAX_NESTING}")));
        }
        if self.root.depth > limits.nesting {
            return Err(root.fault(Fault::TooDeep { what: "document", limit: limits.nesting }));
        }
        if self.root.size > limits.document_size.0 {
            return Err(root.fault(DocumentFault::TooLarge { limit: limits.document_size }));
        }
        Ok(limits)
    }
}

fn unreadable(source: std::io::Error) -> crate::DocumentError {
    Place::default().fault(DocumentFault::Read { source })
}

fn parse(text: &str, syntax: Syntax) -> Checked<Node> {
    let usual = Limits::default().document_size;
    let limit = if text.len() > usual.0 { stated_size(text).unwrap_or(usual) } else { usual };
    if text.len() > limit.0 {
        return Err(Place::default().fault(DocumentFault::TooLarge { limit }));
    }
    tree::parse(text.trim_start_matches('\u{feff}'), syntax)
}

/// The value of `document_size`, found without parsing, which is what the limit is there to prevent.
fn stated_size(text: &str) -> Option<Size> {
    let is_filler = |letter: char| letter.is_whitespace() || matches!(letter, '"' | '\'');
    let value = |(at, name): (usize, &str)| {
        let after = text[at + name.len()..].trim_start_matches(is_filler).strip_prefix([':', '='])?;
        let size = after.trim_start_matches(is_filler).split(['"', '\'', ',', ';', '}', '#', '\n']).next()?;
        // In JSON and YSON, the whole document may be on this line.
        let line = text[..at].rsplit('\n').next()?;
        let is_comment = line.trim_start().starts_with('#') || line.rsplit(['"', '\'']).next()?.contains('#');
        size.trim().parse::<Size>().ok().filter(|_| !is_comment)
    };
    text.match_indices("document_size").take(32).find_map(value).map(|size| Size(size.0.min(MAX_TEXT.0)))
}

fn read_text(reader: impl Read) -> Checked<String> {
    let mut bytes = Vec::new();
    reader.take(MAX_TEXT.0 as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    (!is_malformed)
        .then(|| text.into_owned())
        .ok_or_else(|| Place::default().fault(Fault::expected("text in UTF-8 or UTF-16", "another encoding")))
}

fn with_exact_numbers(node: &Node) -> Node {
    let is_lossy = |text: &str| {
        let as_double = || text.parse::<f64>().ok()?.to_string().parse::<Decimal>().ok();
        text.parse::<i64>().is_err()
            && text.parse::<u64>().is_err()
            && text.parse::<Decimal>().is_ok_and(|exact| as_double() != Some(exact))
    };
    let content = match &*node.content {
        Content::Scalar(Scalar::Number, text) if is_lossy(text) => {
            Content::Scalar(Scalar::Text, text.clone())
        }
        Content::List(items) => Content::List(items.iter().map(with_exact_numbers).collect()),
        Content::Map(entries) => Content::Map(
            entries
                .iter()
                .map(|entry| Entry { value: with_exact_numbers(&entry.value), ..entry.clone() })
                .collect(),
        ),
        _ => return node.clone(),
    };
    Node::new(node.place, content)
}

fn to_json(node: &Node) -> Json {
    match &*node.content {
        Content::Null => Json::Null,
        Content::Scalar(Scalar::Number, text)
            if text.parse::<f64>().is_ok_and(|number| !number.is_finite()) =>
        {
            json!({ "$double": text.trim_start_matches('+') })
        }
        Content::Scalar(..) => Cursor { node, variables: None }.read().unwrap_or_default(),
        Content::Bytes(bytes) => {
            json!({ "$bytes": bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>() })
        }
        Content::List(items) => items.iter().map(to_json).collect(),
        Content::Map(entries) => {
            entries.iter().map(|entry| (entry.key.clone(), to_json(&entry.value))).collect()
        }
    }
}
