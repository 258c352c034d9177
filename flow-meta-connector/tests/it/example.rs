//! The program that the README shows.

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, TopicRecord};

#[test]
fn the_example_prints_each_account_once() -> Fallible {
    let (broker, folder) = (KafkaBroker::shared()?, Scratch::new()?);
    let records = [r#"{"id": "ada", "email": "ada@example.org"}"#, r#"{"id": "bob"}"#];
    broker.named_topic("accounts", 1, &[])?.write(records.map(|record| TopicRecord::new(0, record)))?;
    for expected in ["ada is valid\ninvalid:accounts:0:1 is invalid\n", ""] {
        let run = Process::run(folder.example("accounts")?.env("BROKERS", broker.address()))?;
        assert_eq!(run.assert(0, &[]).stdout, expected);
    }
    Ok(())
}
