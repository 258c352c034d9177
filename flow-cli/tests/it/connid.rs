//! The ConnId bundle in the real framework. Its tests are in Java, and this gives them a broker and a `flow`.

use std::process::Command;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, assert_mentions};

#[test]
fn the_bundle_passes_its_tests_in_the_framework() -> Fallible {
    let broker = KafkaBroker::shared()?;
    let (secure, login) = broker.login("SCRAM-SHA-256", "");
    let login =
        login.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}={value}"));
    let properties = [
        ("command", env!("CARGO_BIN_EXE_flow").to_owned()),
        ("brokers", broker.address()),
        ("secureBrokers", secure),
        ("login", login.collect::<Vec<_>>().join(",")),
        ("password", KafkaBroker::PASSWORD.to_owned()),
    ];
    // A first run downloads Maven's plugins, so there is no limit on its time here.
    let maven = Command::new("mvn")
        .args(["--batch-mode", "--no-transfer-progress", "verify"])
        .args(properties.map(|(name, value)| format!("-Dflow.{name}={value}")))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../connid"))
        .output()?;
    assert_mentions(
        String::from_utf8_lossy(&maven.stdout),
        &["Failures: 0, Errors: 0, Skipped: 0", "BUILD SUCCESS"],
    );
    Ok(())
}
