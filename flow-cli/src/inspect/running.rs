//! What a running job has now.

use flow_core::engine::state_name;
use flow_core::{Error, ErrorKind, Result, did_you_mean};
use flow_runtime::{KeyState, SetAside};
use serde_json::json;

use super::arguments::Inspect;
use super::overview::print_table;
use crate::console::{print_json, tell};
use crate::live::{Client, Contents, Gathered, Question, Token};

#[derive(Debug, thiserror::Error)]
enum RunningError {
    #[error("`{computation}` has nothing for the key {key} now")]
    NotFound { computation: String, key: String },
    #[error("the key has nothing in a state `{state}`; {hint}")]
    NoState { state: String, hint: String },
    #[error("the job has no step `{name}`; {hint}")]
    UnknownStep { name: String, hint: String },
}

pub(super) async fn inspect(arguments: &Inspect) -> Result<()> {
    let client = Client::new(&arguments.place, Token::new(arguments.token_file.as_deref())?)?;
    match &arguments.computation {
        only if arguments.late || arguments.bad => print_set_aside(&client, only.as_deref(), arguments).await,
        Some(computation) => print_key(&client, computation, arguments).await,
        None if arguments.json => print_json(&client.ask::<Contents>(&Question::Contents).await?),
        None => {
            let Contents { computations, streams } = client.ask(&Question::Contents).await?;
            let computations = computations.into_iter().map(|(name, states)| [name, states.join(", ")]);
            print_table(["COMPUTATION", "STATES"], computations)?;
            print_table(["STREAM TO TAP"], streams.into_iter().map(|name| [name]))
        }
    }
}

async fn print_key(client: &Client, computation: &str, arguments: &Inspect) -> Result<()> {
    let question = Question::Key { step: computation.to_owned(), key: arguments.key.clone(), slot: None };
    let Some(mut found) = client.ask::<Option<KeyState>>(&question).await? else {
        let missing =
            RunningError::NotFound { computation: computation.to_owned(), key: arguments.key.join(", ") };
        return Err(Error::new(ErrorKind::Input, missing));
    };
    if !found.cut_short.is_empty() {
        tell(format_args!(
            "too large to read whole from a running job: {}; its checkpoints have all",
            found.cut_short.join(", ")
        ));
    }
    let Some(state) = arguments.state.as_deref().map(state_name) else { return print_json(&json!(found)) };
    let hint = did_you_mean(state, found.state.keys());
    let missing = || Error::new(ErrorKind::Input, RunningError::NoState { state: state.to_owned(), hint });
    print_json(&json!({ "key": found.key, "value": found.state.remove(state).ok_or_else(missing)? }))
}

async fn print_set_aside(client: &Client, only: Option<&str>, arguments: &Inspect) -> Result<()> {
    if let Some(name) = only {
        let Contents { streams, .. } = client.ask(&Question::Contents).await?;
        let steps = || streams.iter().filter_map(|stream| stream.strip_suffix(".errors"));
        if steps().all(|step| step != name) {
            return Err(Error::invalid(RunningError::UnknownStep {
                name: name.to_owned(),
                hint: did_you_mean(name, steps()),
            }));
        }
    }
    let Gathered::<SetAside> { mut items, faults } = client.ask(&Question::SetAside).await?;
    faults.iter().for_each(|fault| tell(format_args!("rows may be missing: {fault}")));
    items.retain(|row| if row.output == "errors" { arguments.bad } else { arguments.late });
    items.retain(|row| only.is_none_or(|step| step == row.step));
    items.sort_by_key(|row| row.seen_at);
    if items.is_empty() {
        tell("there has been no such row since the job started");
    }
    items.iter().try_for_each(print_json)
}
