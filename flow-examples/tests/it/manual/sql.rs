//! SQL snippets, each of which is a whole script.

use flow_core::Fallible;
use flow_sql::Script;
use flow_testkit::{Process, Scratch, assert_mentions, wait_until};

use super::Page;

#[test]
fn every_snippet_compiles() -> Fallible {
    let pages = Page::all()?;
    let snippets: Vec<_> =
        pages.iter().filter(|page| !page.is_recipe()).flat_map(|page| page.snippets("sql")).collect();
    assert!(snippets.len() >= 3);
    for text in snippets {
        Script::new(&text).compile(&flow_cli::connectors()).map_err(|fault| format!("{fault}\n{text}"))?;
    }
    Ok(())
}

#[test]
fn the_first_job_of_the_readme_prints_totals_with_no_server_and_no_data() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("totals.sql", &Page::read("README.md")?.snippets("sql")[0])?;
    let mut job = Process::start(&mut folder.command(env!("CARGO_BIN_EXE_example-flow"), "run totals.sql"))?;
    wait_until("a window has ended", || Ok(!job.is_running()? || job.stdout()?.lines().count() > 3))?;
    assert_mentions(&job.terminate()?.assert(0, &[]).stdout, &["+I[", ".000, 3, "]);
    Ok(())
}
