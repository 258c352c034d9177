//! Answers live reads, by itself or through the processes that have the other slots.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flow_core::{Error, ErrorKind, Key, Result, Span, did_you_mean};
use flow_runtime::engine::LiveStep;
use flow_runtime::{KeyState, LiveJob};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::client::Client;
use super::owners::{Owners, USUAL_AGE};
use super::protocol::{Contents, Gathered, Question};
use super::taps::Taps;
use super::token::Token;
use crate::key_words::{key_columns, keys_meant, spell_out, typed_key};

const MAX_QUESTION: usize = 256 << 10;
/// The server's other threads stay free for the page and the metrics, however stuck the workers are.
const READS_AT_ONCE: usize = 4;
/// A key whose types the job has not recorded is tried in each way that its words can be read.
const MAX_READINGS: usize = 4096;
/// A process that is frozen must not keep the client from what the others have.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum DoorError {
    #[error("the job has no keyed computation `{name}`; {hint}")]
    UnknownStep { name: String, hint: String },
    #[error("a running job is read a key at a time; add `--key`, or inspect its checkpoints to see all")]
    NoKey,
    #[error("these words can mean too many keys; give the key as one JSON array")]
    Ambiguous,
    #[error("slot {slot} has the key, and no process that was started with `--live` has that slot now")]
    NoOwner { slot: u16 },
}

pub(crate) struct Door {
    live: LiveJob,
    token: Token,
    /// For a job with slots.
    owners: Option<Owners>,
    taps: Taps,
    reads: Semaphore,
}

impl Door {
    pub(crate) fn new(live: LiveJob, token: Token, owners: Option<Owners>) -> Arc<Self> {
        Arc::new(Self { live, token, owners, taps: Taps::default(), reads: Semaphore::new(READS_AT_ONCE) })
    }

    /// Call it about once a second.
    pub(crate) fn tidy(&self) {
        self.taps.close_the_abandoned();
    }

    /// Gives JSON, or else why not.
    pub(crate) async fn answer(self: &Arc<Self>, request: Request<Incoming>) -> (StatusCode, String) {
        let authorization = request.headers().get(header::AUTHORIZATION);
        if !authorization.is_some_and(|header| self.token.is_in(header.as_bytes())) {
            return (StatusCode::UNAUTHORIZED, "the token is not the job's".to_owned());
        }
        let answer = async {
            let body =
                Limited::new(request.into_body(), MAX_QUESTION).collect().await.map_err(Error::invalid)?;
            match serde_json::from_slice(&body.to_bytes()).map_err(Error::invalid)? {
                Question::Local(question) => self.answer_question(*question, None).await,
                question => self.answer_question(question, self.owners.as_ref()).await,
            }
        };
        match answer.await {
            Ok(json) => (StatusCode::OK, json),
            Err(error) if error.kind() == ErrorKind::Invalid => (StatusCode::BAD_REQUEST, error.to_string()),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        }
    }

    /// Without `others`, it answers for this process alone.
    async fn answer_question(
        self: &Arc<Self>,
        question: Question,
        others: Option<&Owners>,
    ) -> Result<String> {
        match question.clone() {
            Question::Contents | Question::Local(_) => to_json(&self.contents()),
            Question::Key { step, key, slot } => to_json(&self.read(&step, key, slot).await?),
            Question::SetAside => to_json(&self.gather(self.live.set_aside(), question, others).await),
            Question::Tap(request) => {
                let own = self.blocking(move |door| door.taps.take(&door.live, &request)).await?;
                to_json(&self.gather(vec![own], question, others).await)
            }
        }
    }

    fn contents(&self) -> Contents {
        let states = |step: &LiveStep| {
            step.states.iter().filter(|state| state.is_keyed()).map(|state| state.name.clone()).collect()
        };
        Contents {
            computations: self.live.steps().iter().map(|(name, step)| (name.clone(), states(step))).collect(),
            streams: self.live.streams().into_keys().map(str::to_owned).collect(),
        }
    }

    /// A script's steps are named after their view or sink, whose name alone will do if it has only one.
    fn step(&self, name: &str) -> Result<(&String, &LiveStep)> {
        let (steps, prefix) = (self.live.steps(), format!("{name}."));
        let within: Vec<_> = steps.iter().filter(|(own, _)| own.starts_with(&prefix)).collect();
        let hint = match within[..] {
            _ if let Some(step) = steps.get_key_value(name) => return Ok(step),
            [only] => return Ok(only),
            [] => did_you_mean(name, steps.keys()),
            _ => format!(
                "name one of {}",
                Vec::from_iter(within.iter().map(|(own, _)| format!("`{own}`"))).join(", ")
            ),
        };
        Err(Error::invalid(DoorError::UnknownStep { name: name.to_owned(), hint }))
    }

    async fn read(
        self: &Arc<Self>,
        name: &str,
        words: Vec<String>,
        only_slot: Option<u16>,
    ) -> Result<Option<KeyState>> {
        let (name, step) = self.step(name)?;
        let columns = step.key_columns.or_else(|| key_columns(&step.settings));
        let has_null = words.iter().any(|word| word.contains("null"));
        let keys = match columns.and_then(|columns| typed_key(&words, columns)) {
            Some(key) if !has_null => vec![key],
            _ if !words.is_empty() => keys_meant(&words, None)?,
            _ if columns.is_none() && step.settings.get("key").is_some_and(|key| key == "()") => {
                vec![Key::of(&())?]
            }
            _ => return Err(Error::invalid(DoorError::NoKey)),
        };
        if keys.len() > MAX_READINGS {
            return Err(Error::invalid(DoorError::Ambiguous));
        }
        let slot_of = |key: &Key| key.group(self.owners.as_ref().map_or(1, |owners| owners.slots));
        let keys = keys.into_iter().filter(|key| only_slot.is_none_or(|slot| slot == slot_of(key)));
        let may_forward = self.owners.as_ref().filter(|_| only_slot.is_none());
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            keys.partition(|key| may_forward.is_none() || self.live.owns(name, key));
        let step = name.clone();
        let read_here = move |door: &Self| {
            here.into_iter().find_map(|key| door.live.read_key(&step, key).transpose()).transpose()
        };
        if let Some(mut state) = self.blocking(read_here).await? {
            return spell_out(&mut state, columns).map(|()| Some(state));
        }
        for (slot, owners) in BTreeSet::from_iter(elsewhere.iter().map(slot_of))
            .into_iter()
            .zip(may_forward.into_iter().cycle())
        {
            let question = Question::Key { step: name.clone(), key: words.clone(), slot: Some(slot) };
            let found = match self.ask_owner(owners, slot, USUAL_AGE, &question).await {
                // The slot may have moved since the claims were read.
                Err(_) => self.ask_owner(owners, slot, Span::ZERO, &question).await?,
                Ok(found) => found,
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    async fn ask_owner(
        &self,
        owners: &Owners,
        slot: u16,
        age: Span,
        question: &Question,
    ) -> Result<Option<KeyState>> {
        let addresses = owners.addresses(age).await?;
        let address = addresses.get(usize::from(slot)).filter(|address| !address.is_empty());
        let address =
            address.ok_or_else(|| Error::new(ErrorKind::Unavailable, DoorError::NoOwner { slot }))?;
        Client::new(address, self.token.clone())?.patience(2 * PATIENCE_WITH_OTHERS).ask(question).await
    }

    /// `own`, and what the `others` answer to `question`.
    async fn gather<T: DeserializeOwned + Send + 'static>(
        &self,
        own: Vec<T>,
        question: Question,
        others: Option<&Owners>,
    ) -> Gathered<T> {
        let mut all = Gathered { items: own, faults: Vec::new() };
        let Some(owners) = others else { return all };
        let addresses = owners.addresses(USUAL_AGE).await.unwrap_or_else(|error| {
            all.faults.push(format!("the other processes cannot be found: {error}"));
            Arc::default()
        });
        let mut asked = JoinSet::new();
        for address in
            BTreeSet::from_iter(&addresses[..]).into_iter().filter(|address| **address != owners.own_address)
        {
            if address.is_empty() {
                all.faults.push("some slots have no process that was started with `--live`".to_owned());
                continue;
            }
            let (client, question) =
                (Client::new(address, self.token.clone()), Question::Local(question.clone().into()));
            asked.spawn(
                async move { client?.patience(PATIENCE_WITH_OTHERS).ask::<Gathered<T>>(&question).await },
            );
        }
        for answer in asked.join_all().await {
            match answer {
                Ok(share) => all.items.extend(share.items),
                Err(error) => all.faults.push(error.to_string()),
            }
        }
        all
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_turn, door) = (self.reads.acquire().await, self.clone());
        tokio::task::spawn_blocking(move || work(&door))
            .await
            .map_err(|error| Error::new(ErrorKind::Failed, error))?
    }
}

fn to_json(answer: &impl Serialize) -> Result<String> {
    serde_json::to_string(answer).map_err(|error| Error::new(ErrorKind::Failed, error))
}
