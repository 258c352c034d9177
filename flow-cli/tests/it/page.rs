//! The status page, in a real browser.

use flow_core::Fallible;
use flow_testkit::{Browser, Scratch, assert_mentions, http};
use serde_json::json;

use crate::job::{flow, listening, serve};

const COLOURED: &str =
    "[...document.querySelectorAll('#findings .doubtful, #findings .bad, .marked')].length";

fn wait_for_badge(browser: &mut Browser, word: &str, colour: &str) -> Fallible {
    browser.wait_for(&format!("#badge.{colour}"), &[word]).map(drop)
}

/// A chain of 25 steps with long names that begin alike. Every fifth also reads the source, past all between.
fn long_job() -> String {
    let name = |step: usize| format!("a_long_name_that_many_steps_have_{step}");
    let step = |step| match step {
        0 => format!("  {}: {{ from: in }}\n", name(0)),
        _ if step % 5 == 0 => format!("  {}: {{ from: [{}, in] }}\n", name(step), name(step - 1)),
        _ => format!("  {}: {{ from: {} }}\n", name(step), name(step - 1)),
    };
    let source = "{ file: { path: in, follow: true }, schema: { at: timestamp }, time: { column: at } }";
    let window = "  counts: { from: in, window: { tumbling: 1h }, select: [count(*) AS n] }";
    format!("sources: {{ in: {source} }}\ncomputations:\n{}{window}", String::from_iter((0..23).map(step)))
}

#[test]
fn it_is_updated_in_place_through_a_freeze_a_stop_and_a_restart() -> Fallible {
    let (folder, mut browser) = (Scratch::new()?, Browser::start()?);
    folder.write("job.yaml", long_job())?;
    folder.write("in/a.jsonl", "{\"at\": 1000}\n")?;
    folder.write("in/b.jsonl", "{\"at\": 2000}\n")?;
    let (mut job, address) = serve(&folder, "--workers 2")?;
    browser.open(&format!("http://{address}/"))?;
    wait_for_badge(&mut browser, "running", "good")?;
    let findings =
        browser.wait_for("#findings", &["counts waits for event time", "moves on as rows come"])?;
    assert!(!findings.contains(".jsonl") && browser.evaluate(COLOURED)? == 0, "{findings}");

    let drawing = "{
        const boxes = [...document.querySelectorAll('.step rect')].map(rect => rect.getBoundingClientRect());
        const isInside = ({ x, y }) => boxes.some(box => x > box.left + 2 && x < box.right - 2 && y > box.top + 2 && y < box.bottom - 2);
        const pointsOf = edge => Array.from({ length: edge.getTotalLength() }, (_, at) => edge.getPointAtLength(at).matrixTransform(edge.getScreenCTM()));
        const names = [...document.querySelectorAll('.step .name')];
        [
            new Set(names.map(name => name.textContent)).size,
            names.filter((name, at) => name.getBoundingClientRect().right > boxes[at].right).length,
            boxes.filter(box => box.right <= innerWidth).length,
            [...document.querySelectorAll('.edge')].filter(edge => pointsOf(edge).some(isInside)).length,
        ]
    }";
    // All names differ, none is wider than its box, no box is off to the side, and no edge runs behind one.
    assert_eq!(browser.evaluate(drawing)?, json!([25, 0, 25, 0]));

    browser.resize(375, 667)?;
    let in_view = "[...document.querySelectorAll('dd')].filter(figure => {
        const { right, bottom } = figure.getBoundingClientRect();
        return right <= innerWidth && bottom <= innerHeight;
    }).length";
    assert_eq!(
        browser.evaluate(&format!("[{in_view}, document.documentElement.scrollWidth <= innerWidth]"))?,
        json!([4, true])
    );
    assert_eq!(
        browser.evaluate(
            "document.querySelector('#steps td:nth-child(3)').getBoundingClientRect().right <= innerWidth"
        )?,
        true
    );

    browser.evaluate("steps.scrollLeft = 90; scrollTo(0, 900); getSelection().selectAllChildren(document.querySelector('#steps td')); window.same = 1")?;
    let place = "[steps.scrollLeft, Math.round(steps.getBoundingClientRect().top), String(getSelection()), window.same]";
    let before = browser.evaluate(place)?;
    assert_eq!((&before[0], &before[2]), (&json!(90), &json!("in source")));
    folder.append("in/a.jsonl", "{\"at\": 3000}\n".repeat(775))?;
    browser.wait_for("#steps", &["777"])?;
    assert_eq!(browser.evaluate(place)?, before);

    job.pause()?;
    wait_for_badge(&mut browser, "not answering since 20", "bad")?;
    job.resume()?;
    wait_for_badge(&mut browser, "running", "good")?;
    job.terminate()?.assert(0, &["has stopped"]);
    wait_for_badge(&mut browser, "not answering since 20", "bad")?;
    assert_mentions(browser.text("#steps")?, &["777"]);
    let _again = listening(&mut flow(&folder, &format!("run job.yaml --http {address}")))?;
    wait_for_badge(&mut browser, "running", "good")?;
    assert_eq!(browser.evaluate("[steps.scrollLeft, scrollY > 500, window.same]")?, json!([90, true, 1]));
    Ok(())
}

const TROUBLED: &str = "
sources:
  events: { file: { path: in, follow: true }, schema: { at: timestamp }, time: { column: at } }
  junk: { file: { path: junk.jsonl, follow: true }, schema: { n: int64 } }
  nothing: { file: { path: 'none/*.jsonl', follow: true }, schema: { n: int64 } }
  sparse: { file: { path: sparse.jsonl, follow: true }, schema: { at: timestamp }, time: { column: at, idle_after: 1ms } }
  silent:
    file: { path: disordered.jsonl, follow: true }
    schema: { at: timestamp }
    time: { column: at, idle_after: 1ms, out_of_order: 0s }
  changes: { file: { path: rules.jsonl, follow: true }, schema: { id: string, rule: json, at: timestamp }, time: { column: at } }
computations:
  <b>hours: { from: events, window: { tumbling: 1h }, select: [count(*) AS n] }
  days: { from: events, window: { tumbling: 1d }, select: [count(*) AS n] }
  tens: { from: events, window: { count: 10 }, select: [count(*) AS n] }
  total: { from: events, window: { global: true }, select: [count(*) AS n] }
  never: { from: sparse, where: unix_millis(at) < 0 }
  slow: { from: sparse, window: { tumbling: 1h }, select: [count(*) AS n] }
  going_on: { from: silent, window: { tumbling: 1h }, select: [count(*) AS n] }
  found: { from: silent, rules: { from: changes } }
sinks:
  rolled: { from: events, file: { path: out, roll: { size: 1GiB } } }
  bad: { from: junk.errors, file: { path: bad } }
";

#[test]
fn each_cause_is_given_once_with_advice_that_is_not_followed_already() -> Fallible {
    let (folder, mut browser) = (Scratch::new()?, Browser::start()?);
    folder.write("job.yaml", TROUBLED)?;
    folder.write("in/busy.jsonl", "{\"at\": 1000}\n{\"at\": 9000}\n")?;
    folder.write("in/<img src=x>.jsonl", "")?;
    folder.write("none/other.txt", "")?;
    folder.write("junk.jsonl", "{\"n\": \"x\"}\n")?;
    folder.write("sparse.jsonl", "{\"at\": 1000}\n")?;
    folder.write("disordered.jsonl", "{\"at\": 9000000}\n{\"at\": 1000}\n")?;
    folder.write(
        "rules.jsonl",
        r#"{"id": "<i>typo", "at": 0, "rule": {"pattern": {"steps": [{"name": "a", "where": "nope"}]}}}"#
            .to_owned()
            + "\n",
    )?;
    let (_job, address) = serve(&folder, "--workers 2")?;
    browser.open(&format!("http://{address}/"))?;
    let causes = [
        "<b>hours, days wait for event time, which has not begun. Partition in/<img src=x>.jsonl of events holds it back: it has never had a row. If it may be quiet, set idle_after",
        "Every row of junk so far has been bad",
        "Source nothing has no partition to read",
        "tens waits for a key to have 10 rows",
        "total waits for the end of input",
        "never has let none of its 1 row through",
        "Source sparse is idle. Event time moves only when rows come. To let it go on by the clock, state the source's out_of_order.",
        "Source silent is idle. After 1ms of that, event time goes on by the clock.",
        "going_on has dropped 1 late row",
        "Sink rolled has rows in a file that is still open",
        "Rule <i>typo of found: its last version was refused",
        "found has no rule in force",
    ];
    let findings = browser.wait_for("#findings", &causes)?;
    assert_eq!(causes.map(|cause| findings.matches(cause).count()), [1; 12], "{findings}");
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b, main i').length")?, 0);
    assert_eq!(http(&address, "GET /healthz")?.0, 200);
    wait_for_badge(&mut browser, "running", "good")?;

    folder.append(
        "rules.jsonl",
        r#"{"id": "<i>typo", "at": 0, "rule": {"pattern": {"steps": [{"name": "a", "where": "unix_millis(at) = 19000000"}]}}}"#.to_owned() + "\n",
    )?;
    browser.wait_for("#rules", &["<i>typo found\tin force\t0"])?;
    folder.append("rules.jsonl", "{\"id\": \"torn\", \n")?;
    browser.wait_for("#findings", &["Source changes has passed over 1 change that it could not read"])?;
    folder.append("disordered.jsonl", "{\"at\": 19000000}\n")?;
    browser.wait_for("#rules", &["<i>typo found\tin force\t1"]).map(drop)
}

#[test]
fn the_badge_follows_health_while_a_sink_is_stuck_and_while_the_job_stops() -> Fallible {
    let (folder, mut browser) = (Scratch::new()?, Browser::start()?);
    let source = "{ file: { path: in.jsonl, follow: true }, schema: { text: string } }";
    folder.write(
        "job.yaml",
        format!("sources: {{ in: {source} }}\nsinks: {{ out: {{ from: in, stdout: {{}} }} }}"),
    )?;
    folder.write("in.jsonl", "")?;
    // Nothing reads the pipe, so the sink gets stuck once that is full.
    let run = "mkfifo pipe; exec \"$0\" run job.yaml --http 127.0.0.1:0 --checkpoint-every 200ms --checkpoint-time-limit 13s 1<>pipe";
    let (mut job, address) = listening(folder.command("sh", "-c").args([run, env!("CARGO_BIN_EXE_flow")]))?;
    browser.open(&format!("http://{address}/"))?;
    browser.wait_for("#findings", &["no source has had a row"])?;
    folder.append("in.jsonl", "{}\n")?;
    browser.wait_for("#findings", &["Nothing holds output up"])?;
    folder.append("in.jsonl", format!("{{\"text\": \"{}\"}}\n", "x".repeat(1000)).repeat(1000))?;
    browser.wait_for("#findings", &["A checkpoint is overdue"])?;
    let findings = browser.wait_for("#findings", &["A worker has been held up"])?;
    assert!(!findings.contains("overdue"), "{findings}");
    wait_for_badge(&mut browser, "unhealthy", "bad")?;
    assert_eq!(http(&address, "GET /healthz")?.0, 503);
    browser.wait_for("#findings", &["The job is not healthy", "while the job tries again"])?;
    job.ask_to_stop()?;
    wait_for_badge(&mut browser, "stopping", "bad")
}
