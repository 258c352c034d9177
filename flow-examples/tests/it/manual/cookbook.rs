//! Each recipe shows its files whole, and its commands print what the page says.

use std::path::Path;

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, PostgresServer, Process, Scratch};

use super::{Page, ROOT};

/// The broker's topics are made by the test, since Kafka's own tools are not installed.
const CREATE_TOPIC: &str = "kafka-topics.sh --bootstrap-server \"$BROKERS\" --create --topic ";

fn cook(name: &str) -> Fallible {
    let page = Page::read(format!("docs/cookbook/{name}.md"))?;
    let blocks = page.code_blocks();
    let folder = Scratch::new()?;
    folder.copy_in(Path::new(ROOT).join("flow-examples/cookbook").join(name), "")?;
    for file in folder.files("")? {
        let text = std::fs::read_to_string(folder.path(&file))?;
        assert!(blocks.iter().any(|(_, code)| *code == text), "{name} does not show {}", file.display());
    }

    let tools = Scratch::new()?;
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_example-flow"), tools.path("flow"))?;
    let path =
        [tools.path("").display().to_string(), std::env::var("FLOW_POSTGRES")?, std::env::var("PATH")?];
    let mut variables = vec![("PATH", path.join(":")), ("LC_ALL", "C".to_owned())];
    if page.text.contains("\"$BROKERS\"") {
        variables.push(("BROKERS", KafkaBroker::shared()?.address()));
    }
    if page.text.contains("\"$DATABASE\"") {
        variables.push(("DATABASE", PostgresServer::shared()?.database("")?.url()));
    }

    let mut outputs = 0;
    for (index, (_, commands)) in blocks.iter().enumerate().filter(|(_, (language, _))| language == "sh") {
        let mut script = String::new();
        for line in commands.lines() {
            match line.strip_prefix(CREATE_TOPIC) {
                Some(topic) => drop(KafkaBroker::shared()?.named_topic(topic, 1, &[])?),
                None => script += &format!("{line}\n"),
            }
        }
        let finished =
            Process::run(folder.command("bash", "-euo pipefail -c").arg(script).envs(variables.clone()))?;
        finished.assert(0, &[]);
        if let Some((_, expected)) = blocks.get(index + 1).filter(|(language, _)| language == "text") {
            assert_eq!(finished.stdout, *expected, "{commands}");
            outputs += 1;
        }
    }
    assert_eq!(outputs, page.snippets("text").len(), "{name} shows output that no command gives");
    assert_ne!(outputs, 0);
    Ok(())
}

macro_rules! recipes {
    ($($name:ident)*) => {
        $(
            #[test]
            fn $name() -> Fallible {
                cook(&stringify!($name).replace('_', "-"))
            }
        )*

        #[test]
        fn every_recipe_is_tested() -> Fallible {
            let recipes = Page::all()?.into_iter().filter(Page::is_recipe);
            let names = recipes.filter_map(|page| Some(page.path.file_stem()?.to_str()?.replace('-', "_")));
            flow_testkit::TestOutput::from(Vec::from_iter(names)).assert_unordered([$(stringify!($name).to_owned()),*]);
            Ok(())
        }
    };
}

recipes! {
    backfill cdc_enrichment changing_rules click_attribution deduplication fraud_pattern from_flink
    late_and_bad_rows leaderboard parquet_archive resize sessions silence_alert upgrade window_totals
}
