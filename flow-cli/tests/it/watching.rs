//! `--http`, the terminal, and logs.

use std::net::TcpStream;
use std::process::{Command, Stdio};

use flow_core::Fallible;
use flow_testkit::{KafkaBroker, Process, Scratch, TopicRecord, http, metric, wait_until};
use serde_json::Value as Json;

use crate::job::{Job, flow, serve, wait_for_metric};

#[test]
fn the_server_has_its_routes_and_no_others() -> Fallible {
    let folder = Scratch::new()?;
    folder.write(
        "job.yaml",
        "sources: { in: { file: { path: in.jsonl, follow: true }, schema: { n: int64 } } }",
    )?;
    folder.write("in.jsonl", "{}\n")?;
    let (process, address) = serve(&folder, "")?;
    wait_for_metric(&address, "flow_source_lag_bytes", &[], 0.0)?;
    for (request, status) in [
        ("GET /healthz", 200),
        ("GET /readyz", 200),
        ("GET /livez", 200),
        ("GET /../job.yaml", 404),
        ("POST /", 405),
        ("POST /live", 403),
        ("NON SENSE /", 400),
    ] {
        assert_eq!(http(&address, request)?.0, status, "{request}");
    }
    let taken = format!("run job.yaml --http {address}");
    Process::run(&mut flow(&folder, &taken))?.assert(1, &["cannot listen", "free port"]);
    process.terminate()?.assert(0, &["has stopped"]);
    Ok(())
}

#[test]
fn silent_clients_make_room_for_a_probe() -> Fallible {
    let folder = Scratch::new()?;
    folder.write(
        "job.yaml",
        "sources: { in: { file: { path: in.jsonl, follow: true }, schema: { n: int64 } } }",
    )?;
    folder.write("in.jsonl", "")?;
    let (_process, address) = serve(&folder, "")?;
    let silent = (0..100).map(|_| TcpStream::connect(&address)).collect::<Result<Vec<_>, _>>()?;
    assert_eq!(http(&address, "GET /healthz")?.0, 200);
    // Had the probe waited for places to come free, nearly all would have been closed for their silence.
    let is_open =
        |client: &&TcpStream| client.set_nonblocking(true).is_ok() && client.peek(&mut [0]).is_err();
    assert!(silent.iter().filter(is_open).count() > 25);
    Ok(())
}

#[test]
fn lag_is_what_a_topic_has_beyond_the_jobs_position_also_with_slots() -> Fallible {
    let topic = KafkaBroker::shared()?.topic(2, &[])?;
    topic.write((0..30).map(|n| TopicRecord::new(i32::from(n >= 10), "{}")))?;
    for (options, rate, lags) in
        [("", "1e-6", [10.0, 20.0]), ("--slots 2", "1e-6", [10.0, 20.0]), ("", "1e6", [0.0; 2])]
    {
        let (folder, kafka) =
            (Scratch::new()?, format!("brokers: '{}', topic: {}", topic.brokers(), topic.name()));
        let source = format!("{{ kafka: {{ {kafka} }}, schema: {{ n: int64 }}, max_rate: {rate} }}");
        folder.write("job.yaml", format!("name: lag\nsources: {{ in: {source} }}"))?;
        let (_process, address) = serve(&folder, options)?;
        wait_until("the lag is right", || {
            let metrics = http(&address, "GET /metrics")?.1;
            let of =
                |partition| metric(&metrics, "flow_partition_lag_records", &[&format!("/{partition}\"")]);
            let total = metric(&metrics, "flow_source_lag_records", &[]);
            Ok([of(0), of(1), total] == [lags[0], lags[1], lags[0] + lags[1]].map(Some))
        })?;
    }
    Ok(())
}

#[test]
fn a_terminal_gets_a_bar_for_files_and_a_rate_for_endless_input() -> Fallible {
    for (follow, shown, hidden) in [(false, "% ", "\n\n"), (true, "/s · ", "% ")] {
        let job = Job::new(3000)?;
        job.folder.write(
            "job.yaml",
            crate::job::DOCUMENT.replace("path: in", &format!("path: in, follow: {follow}")),
        )?;
        let mut command = Command::new("script");
        command.args([
            "--quiet",
            "--flush",
            "--command",
            "stty cols 120; exec \"$FLOW\" run job.yaml",
            "screen",
        ]);
        command.envs([
            ("FLOW", env!("CARGO_BIN_EXE_flow")),
            ("TERM", "xterm"),
            ("RATE", "20"),
            ("TMPDIR", "."),
        ]);
        let process = Process::start(command.current_dir(job.folder.path("")).stdin(Stdio::piped()))?;
        let screen = || std::fs::read_to_string(job.folder.path("screen")).unwrap_or_default();
        wait_until("it shows its progress", || Ok(screen().contains(shown) && screen().contains(" in · ")))?;
        assert!(!screen().contains(hidden), "{}", screen());
        process.terminate()?;
    }
    Ok(())
}

#[test]
fn json_logs_are_all_that_goes_to_standard_error() -> Fallible {
    let job = Job::new(30)?;
    let lines = |options| -> Fallible<Vec<Json>> {
        let stderr = Process::run(&mut job.command(options))?.stderr;
        stderr.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    };
    let logged = lines("-v --log-format json")?;
    assert!(
        logged.iter().any(|line| line["message"] == "checkpoint stored" && line["bytes"].is_u64()),
        "{logged:?}"
    );
    assert!(logged.iter().any(|line| line["message"] == "read 30 rows from `events`"), "{logged:?}");
    let failure = lines("--fresh --log-format json")?.pop().unwrap_or_default();
    assert_eq!((&failure["level"], &failure["kind"]), (&"ERROR".into(), &"Invalid".into()));
    Ok(())
}
