//! Checks a script's commands against the configuration and the cluster, and then runs them.

use flow_connector_kafka::engine::{Offsets, TopicReader};
use flow_format::engine::without_spaces;

use super::{Command, CommandResult, Name};
use crate::error::Fault;
use crate::outbox::{KEY_SIZE, Outbox};
use crate::settings::Settings;
use crate::{ConnectorError, Result};

struct Executor<'a> {
    settings: &'a Settings,
    messages: Outbox<'a>,
    results: Outbox<'a>,
    /// For a script that has to do with offsets.
    reader: Option<TopicReader>,
    /// They belong to the script until it commits.
    positions: Offsets,
    moved: Offsets,
}

pub(super) fn run(settings: &Settings, commands: &[Command<'_>]) -> Result<Vec<CommandResult>> {
    let Settings { cluster, configuration, .. } = settings;
    let mut executor = Executor {
        settings,
        messages: Outbox::new(cluster, configuration.producer_name_of_topic.as_deref()),
        results: Outbox::new(cluster, configuration.verification_result_topic.as_deref()),
        reader: None,
        positions: Offsets::new(),
        moved: Offsets::new(),
    };
    (1..).zip(commands).try_for_each(|(number, command)| executor.check_configuration(number, command))?;
    (1..).zip(commands).try_for_each(|(number, command)| executor.check_cluster(number, command))?;
    let mut done = Vec::new();
    for command in commands {
        match executor.execute(command) {
            Ok(result) => done.push(result),
            Err(cause) => {
                return Err(Fault::Command { command: command.command.as_str(), done, cause }.into());
            }
        }
    }
    Ok(done)
}

impl Command<'_> {
    /// A string as it is, and an object as JSON on one line.
    fn payload(&self) -> Option<String> {
        let json = self.message?.get();
        Some(serde_json::from_str(json).unwrap_or_else(|_| without_spaces(json)))
    }
}

impl<'a> Executor<'a> {
    fn outbox(&mut self, command: &Command<'_>) -> &mut Outbox<'a> {
        if command.command == Name::SendMessage { &mut self.messages } else { &mut self.results }
    }

    fn check_configuration(&mut self, number: usize, command: &Command<'_>) -> Result<()> {
        let Some(message) = command.message else { return Ok(()) };
        let is_result = command.command == Name::SendVerificationResult;
        if self.outbox(command).topic().is_none() {
            let key = if is_result { "verificationResultTopic" } else { "producerNameOfTopic" };
            return Err(Fault::Unrunnable { number, problem: format!("it needs `{key}`") }.into());
        }
        let Some(schema) = self.settings.verification.as_ref().filter(|_| is_result) else { return Ok(()) };
        let violations = schema.violations(
            &serde_json::from_str(message.get()).map_err(|reason| Fault::ScriptSyntax { reason })?,
        );
        if violations.is_empty() {
            return Ok(());
        }
        Err(Fault::Unmet {
            what: format!("the result in command {number}"),
            schema: "`verificationSchema`",
            violations,
        }
        .into())
    }

    fn check_cluster(&mut self, number: usize, command: &Command<'_>) -> Result<()> {
        if let Some(payload) = command.payload() {
            let (size, most) =
                (payload.len(), self.outbox(command).open()?.max_size().saturating_sub(KEY_SIZE));
            let problem = format!(
                "its message has {size} bytes, and the property `message.max.bytes` leaves room for {most}"
            );
            return if size <= most { Ok(()) } else { Err(Fault::Unrunnable { number, problem }.into()) };
        }
        if self.reader.is_none() {
            let reader = self.reader.insert(self.settings.group_reader()?);
            let partitions = self.settings.partitions.list(reader)?;
            self.positions =
                reader.firsts(&partitions)?.into_iter().chain(reader.committed(&partitions)?).collect();
        }
        let known: Vec<_> = self.positions.keys().copied().collect();
        command
            .partition
            .map_or(Ok(()), |partition| self.settings.partitions.require(partition.into(), &known))
    }

    fn execute(&mut self, command: &Command<'_>) -> Result<CommandResult, ConnectorError> {
        let mut result = CommandResult { command: command.command.as_str(), ..CommandResult::default() };
        match command.command {
            Name::SendMessage | Name::SendVerificationResult => {
                let outbox = self.outbox(command);
                let (key, delivery) = outbox.send(command.payload().unwrap_or_default().as_bytes())?;
                (result.topic, result.key) = (outbox.topic().map(str::to_owned), Some(key));
                (result.partition, result.offset) = (Some(delivery.partition), Some(delivery.offset));
            }
            Name::Seek => {
                self.positions.extend(command.partition.zip(command.offset));
                self.moved.extend(command.partition.zip(command.offset));
                (result.partition, result.offset) = (command.partition, command.offset);
            }
            Name::Commit => {
                self.reader.iter().try_for_each(|reader| reader.commit(&self.moved))?;
                result.offsets = Some(std::mem::take(&mut self.moved));
            }
            Name::GetOffset => {
                let wanted =
                    |partition: &i32, _: &mut i64| command.partition.is_none_or(|only| only == *partition);
                result.offsets.insert(self.positions.clone()).retain(wanted);
            }
        }
        Ok(result)
    }
}
