//! Clients for a job's HTTP server.

use std::io::Write;
use std::net::TcpStream;

use flow_core::Fallible;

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
