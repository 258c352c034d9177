//! Clients for a job's HTTP server.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use flow_core::Fallible;

use crate::{Process, Scratch};

const BROWSERS: [&str; 3] = ["chromium", "google-chrome", "chromium-browser"];

/// Sends a request such as `GET /metrics`, and returns the answer's status and all its text.
pub fn http(address: &str, request: &str) -> Fallible<(u16, String)> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(
        format!("{request} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    let answer = std::io::read_to_string(stream)?;
    Ok((answer.split(' ').nth(1).ok_or("the answer has no status")?.parse()?, answer))
}

/// Sends a request with JSON in it, and returns the answer's status and its body.
pub(crate) fn send(address: &str, request: &str, json: &str) -> Fallible<(u16, String)> {
    let mut stream = TcpStream::connect(address)?;
    let head = format!("Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}", json.len());
    stream.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n\r\n{json}").as_bytes())?;
    let answer = std::io::read_to_string(stream)?;
    let (head, body) = answer.split_once("\r\n\r\n").ok_or("the answer has no body")?;
    Ok((head.split(' ').nth(1).ok_or("the answer has no status")?.parse()?, body.to_owned()))
}

/// The value of the first sample of a metric that has all of `labels`, each written as `step="in"`.
pub fn metric(metrics: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let mut samples =
        metrics.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once("} "));
    samples.find(|(own, _)| labels.iter().all(|label| own.contains(label)))?.1.parse().ok()
}

/// The document that headless Chromium makes of a page.
pub fn browse(url: &str) -> Fallible<String> {
    let (profile, path) = (Scratch::new()?, std::env::var_os("PATH").unwrap_or_default());
    let browser =
        BROWSERS.iter().find(|name| std::env::split_paths(&path).any(|folder| folder.join(name).is_file()));
    let mut command =
        Command::new(browser.ok_or("there is no Chromium on the PATH; `cargo xtask setup` installs it")?);
    command.args(["--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server", "--dump-dom"]);
    // It must reach nothing but the page.
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]);
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    // Chromium refuses to start as root with its sandbox on.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", profile.path("").display())).arg(url);
    Ok(Process::run(&mut command)?.assert(0, &[]).stdout.clone())
}
