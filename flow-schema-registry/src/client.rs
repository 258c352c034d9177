//! The requests of Confluent's API that Flow makes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_core::Result;
use flow_core::engine::Locking;
use flow_net::Tls;
use flow_net::reqwest::{Client, Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::RegistryError;

const TIME_LIMIT: Duration = Duration::from_secs(15);
const LARGEST_ANSWER: usize = 16 << 20;
const MOST_REFERENCES: usize = 1000;

type Answer<T> = Result<T, RegistryError>;

/// The language of a schema, as the registry names it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum SchemaKind {
    /// A registry leaves this one unsaid.
    #[default]
    Avro,
    /// The text of a `.proto` file.
    Protobuf,
    /// JSON Schema.
    Json,
}

impl SchemaKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Avro => "Avro",
            Self::Protobuf => "protobuf",
            Self::Json => "JSON Schema",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub(crate) name: String,
    pub(crate) subject: String,
    pub(crate) version: i64,
}

/// A schema as the API has it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Listed {
    pub(crate) schema: String,
    pub(crate) schema_type: Option<SchemaKind>,
    pub(crate) references: Option<Vec<Reference>>,
    #[serde(skip_serializing)]
    pub(crate) id: u32,
    #[serde(skip_serializing)]
    pub(crate) version: i64,
}

/// A schema with all that it refers to.
#[derive(Clone, Default)]
pub(crate) struct Definition {
    pub(crate) kind: SchemaKind,
    pub(crate) text: String,
    /// Each one's name and text, after those that it refers to itself.
    pub(crate) references: Vec<(String, String)>,
}

/// How to reach a schema registry.
#[derive(Clone)]
#[must_use]
pub struct SchemaRegistry {
    /// With no login in them. They are tried in turn.
    urls: Vec<Url>,
    login: Option<(String, String)>,
    token: Option<String>,
    tls: Tls,
    /// It is made anew after a failure, which reads renewed certificates.
    client: Arc<Mutex<Option<Client>>>,
}

impl std::fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SchemaRegistry({})", self.address())
    }
}

impl SchemaRegistry {
    /// The registry at `url`, or at any of several with commas between them. A login may be in it, as `https://USER:PASSWORD@HOST`.
    pub fn new(url: &str) -> Result<Self> {
        let mut urls = url.split(',').map(flow_net::parse_url).collect::<Result<Vec<_>>>()?;
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = urls.iter().find_map(|url| Some((decoded(url.username()), decoded(url.password()?))));
        for url in &mut urls {
            // These fail only for an address that has no host.
            _ = url.set_username("").and(url.set_password(None));
        }
        Ok(Self { urls, login, token: None, tls: Tls::default(), client: Arc::default() })
    }

    /// Logs in by basic authentication.
    pub fn login(self, user: &str, password: &str) -> Self {
        Self { login: Some((user.to_owned(), password.to_owned())), ..self }
    }

    /// Logs in with a bearer token.
    pub fn token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), login: None, ..self }
    }

    /// Whom to trust, and which certificate to show. The files must be there.
    pub fn tls(self, tls: Tls) -> Result<Self> {
        Ok(Self { client: Arc::new(Mutex::new(Some(tls.client(TIME_LIMIT)?))), tls, ..self })
    }

    /// Its address, with no login in it.
    pub fn address(&self) -> String {
        self.urls
            .iter()
            .map(|url| url.as_str().split('?').next().unwrap_or_default())
            .collect::<Vec<_>>()
            .join(",")
    }

    pub(crate) async fn by_id(&self, id: u32) -> Answer<Definition> {
        self.resolve(self.request(&["schemas", "ids", &id.to_string()], "", None).await?).await
    }

    pub(crate) async fn latest(&self, subject: &str) -> Answer<(u32, Definition)> {
        let listed: Listed = self.request(&["subjects", subject, "versions", "latest"], "", None).await?;
        Ok((listed.id, self.resolve(listed).await?))
    }

    /// Finds a schema among those of `subject`.
    pub(crate) async fn find(&self, subject: &str, schema: &Listed) -> Answer<Listed> {
        self.request(&["subjects", subject], "", Some(schema)).await
    }

    pub(crate) async fn register(&self, subject: &str, schema: &Listed) -> Answer<u32> {
        match self.request::<Listed>(&["subjects", subject, "versions"], "", Some(schema)).await {
            Err(RegistryError::Answer { status: 409, reason, .. }) => Err(RegistryError::Incompatible {
                subject: subject.to_owned(),
                reasons: format!(": {reason}"),
            }),
            listed => Ok(listed?.id),
        }
    }

    pub(crate) async fn check_compatible(&self, subject: &str, schema: &Listed) -> Answer<()> {
        #[derive(Deserialize)]
        struct Verdict {
            is_compatible: bool,
            messages: Option<Vec<String>>,
        }
        let path = ["compatibility", "subjects", subject, "versions", "latest"];
        match self.request(&path, "verbose=true", Some(schema)).await {
            Ok(Verdict { is_compatible: false, messages }) => {
                let reasons =
                    messages.iter().flatten().take(2).map(|reason| format!("; {reason:.300}")).collect();
                Err(RegistryError::Incompatible { subject: subject.to_owned(), reasons })
            }
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Fetches the references of a schema, depth first.
    async fn resolve(&self, listed: Listed) -> Answer<Definition> {
        // Apicurio leaves the kind out of some answers, where Confluent's registry does so only for Avro.
        let kind = listed.schema_type.unwrap_or_default();
        let mut references: Vec<(String, String)> = Vec::new();
        let mut stack = vec![(String::new(), listed)];
        for _ in 0..4 * MOST_REFERENCES {
            let Some((_, top)) = stack.last_mut() else { break };
            match top.references.as_mut().and_then(Vec::pop) {
                Some(next) if references.iter().any(|(name, _)| *name == next.name) => {}
                Some(Reference { name, subject, version }) => {
                    let version = if version < 0 { "latest".to_owned() } else { version.to_string() };
                    stack.push((
                        name,
                        self.request(&["subjects", &subject, "versions", &version], "deleted=true", None)
                            .await?,
                    ));
                }
                None => references.extend(stack.pop().map(|(name, done)| (name, done.schema))),
            }
        }
        match references.pop().filter(|_| stack.is_empty()) {
            Some((_, text)) => Ok(Definition { kind, text, references }),
            None => Err(RegistryError::References { limit: MOST_REFERENCES }),
        }
    }

    async fn request<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &str,
        body: Option<&Listed>,
    ) -> Answer<T> {
        let mut outcome = Err(self.outage(String::new()));
        for base in &self.urls {
            let mut url = base.clone();
            url.path_segments_mut()
                .into_iter()
                .for_each(|mut segments| _ = segments.pop_if_empty().extend(path));
            url.set_query(Some(query).filter(|query| !query.is_empty()));
            outcome = self.request_at(url, body).await;
            if !matches!(outcome, Err(RegistryError::Outage { .. })) {
                break;
            }
            *self.client.locked() = None;
        }
        outcome
    }

    async fn request_at<T: DeserializeOwned>(&self, url: Url, body: Option<&Listed>) -> Answer<T> {
        let known = self.client.locked().clone();
        let client = known
            .map_or_else(|| self.tls.client(TIME_LIMIT), Ok)
            .map_err(|error| self.outage(error.to_string()))?;
        *self.client.locked() = Some(client.clone());
        let mut request = client.request(if body.is_some() { Method::POST } else { Method::GET }, url);
        if let Some(body) = body {
            let json = serde_json::to_vec(body).unwrap_or_default();
            request = request.header("content-type", "application/vnd.schemaregistry.v1+json").body(json);
        }
        request = match (&self.login, &self.token) {
            (Some((user, password)), _) => request.basic_auth(user, Some(password)),
            (_, Some(token)) => request.bearer_auth(token),
            _ => request,
        };
        let failed = |error| match flow_net::describe(error) {
            reason if reason.to_lowercase().contains("certificate") => {
                self.misconfigured(reason, "check `tls`")
            }
            reason => self.outage(reason),
        };
        let mut response = request.send().await.map_err(failed)?;
        let mut answer = Vec::new();
        while answer.len() <= LARGEST_ANSWER
            && let Some(chunk) = response.chunk().await.map_err(failed)?
        {
            answer.extend_from_slice(&chunk);
        }
        self.read(response.status(), &answer)
    }

    fn read<T: DeserializeOwned>(&self, status: StatusCode, answer: &[u8]) -> Answer<T> {
        #[derive(Deserialize)]
        struct Refusal {
            error_code: u32,
            message: Option<String>,
        }
        const WRONG_ADDRESS: &str = "check its `url`, which for Apicurio ends in /apis/ccompat/v6 or v7";
        let refusal = serde_json::from_slice::<Refusal>(answer).ok();
        match (status.as_u16(), refusal) {
            (200..300, _) => serde_json::from_slice(answer).map_err(|_| {
                self.misconfigured("its answer is not that of a registry".to_owned(), WRONG_ADDRESS)
            }),
            (401 | 403, _) => Err(self.misconfigured(status.to_string(), "check the login and its rights")),
            (408 | 429 | 500.., _) => Err(self.outage(status.to_string())),
            // A registry's own codes have five digits. A bare 404 comes from a wrong path, or from a proxy with nothing behind it.
            (status, Some(Refusal { error_code, message })) if status != 404 || error_code > 999 => {
                Err(RegistryError::Answer {
                    registry: self.address(),
                    status,
                    reason: format!("{:.600}", message.unwrap_or_default()),
                })
            }
            _ => Err(self.misconfigured(status.to_string(), WRONG_ADDRESS)),
        }
    }

    fn outage(&self, reason: String) -> RegistryError {
        RegistryError::Outage { registry: self.address(), reason }
    }

    fn misconfigured(&self, reason: String, advice: &'static str) -> RegistryError {
        RegistryError::Misconfigured { registry: self.address(), reason, advice }
    }
}
