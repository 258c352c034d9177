//! `--http`: the metrics, the health and the status page, which ask for no login, and the way to live reads.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use flow_core::engine::Locking;
use flow_core::{Error, ErrorKind, Result};
use flow_runtime::Monitor;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::layout::Layout;
use super::page::page;
use super::rates::Rates;
use super::reports::{Report, Reports};
use super::view::View;
use crate::live::{self, Door};

const MAX_CONNECTIONS: usize = 32;
/// A connection serves one request, and a client that dawdles over it loses it.
const PATIENCE: Duration = Duration::from_secs(10);

const PATIENCE_FOR_REQUEST: Duration = Duration::from_secs(1);
const MAX_REQUEST: usize = 16 << 10;
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
/// Laying steps out and compiling a tap's condition both recurse.
const STACK: usize = 64 << 20;
const POLICY: &str =
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:";
const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot listen on `{address}`: {source}; give `--http` an address of this machine and a free port, as in 127.0.0.1:9464"
)]
struct CannotListen {
    address: String,
    source: std::io::Error,
}

/// Dropping it stops the server.
pub(crate) struct Listener {
    runtime: Option<Runtime>,
    socket: Option<tokio::net::TcpListener>,
    address: SocketAddr,
}

struct Site {
    monitor: Monitor,
    rates: Mutex<Rates>,
    /// The steps never change, so they are laid out once. A job with very many has no drawing.
    layout: OnceLock<Option<Layout>>,
    door: Option<Arc<Door>>,
    /// For a job with slots.
    reports: Option<Reports>,
}

impl Listener {
    /// Call this before the job starts, so that a wrong address does not take a running job over.
    pub(crate) fn bind(address: &str) -> Result<Self> {
        let bind = || {
            let mut runtime = tokio::runtime::Builder::new_multi_thread();
            let runtime = runtime
                .worker_threads(1)
                .max_blocking_threads(8)
                .thread_stack_size(STACK)
                .thread_name("flow-http")
                .enable_all()
                .build()?;
            let socket = runtime.block_on(tokio::net::TcpListener::bind(address))?;
            let address = socket.local_addr()?;
            tracing::info!("the status page is at http://{address}/");
            Ok(Self { runtime: Some(runtime), socket: Some(socket), address })
        };
        bind().map_err(|source: std::io::Error| {
            let is_taken = source.kind() == std::io::ErrorKind::AddrInUse;
            let kind = if is_taken { ErrorKind::Unavailable } else { ErrorKind::Invalid };
            Error::new(kind, CannotListen { address: address.to_owned(), source })
        })
    }

    /// Where others can reach it, as `HOST:PORT`.
    pub(crate) fn address(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => {
                format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), self.address.port())
            }
            false => self.address.to_string(),
        }
    }

    pub(crate) fn serve(&mut self, monitor: Monitor, door: Option<Arc<Door>>, reports: Option<Reports>) {
        let site =
            Arc::new(Site { monitor, rates: Mutex::default(), layout: OnceLock::new(), door, reports });
        let Some((runtime, socket)) = self.runtime.as_ref().zip(self.socket.take()) else { return };
        runtime.spawn(accept(socket, site.clone()));
        runtime.spawn(async move {
            loop {
                site.rates.locked().sample(&site.monitor.quick_status());
                site.door.iter().for_each(|door| door.tidy());
                tokio::time::sleep(SAMPLE_EVERY).await;
            }
        });
    }
}

/// An answer may be stuck on a source's disk, and the process must not wait for that.
impl Drop for Listener {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn accept(socket: tokio::net::TcpListener, site: Arc<Site>) {
    // Oldest first, each with whether it has asked for anything.
    let mut open = VecDeque::<(JoinHandle<()>, Arc<AtomicBool>)>::new();
    loop {
        let Ok((stream, _)) = socket.accept().await else {
            // Probably out of descriptors, which trying again at once would not mend.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|(task, _)| !task.is_finished());
        if open.len() >= MAX_CONNECTIONS {
            // A probe must get in whatever others do, so a connection that has said nothing makes room for it.
            let silent = open.iter().position(|(_, has_asked)| !has_asked.load(Relaxed));
            open.remove(silent.unwrap_or(0)).into_iter().for_each(|(task, _)| task.abort());
        }
        let (site, has_asked) = (site.clone(), Arc::new(AtomicBool::new(false)));
        let asked = has_asked.clone();
        let task = tokio::spawn(async move {
            let answer = hyper::service::service_fn(|request| {
                asked.store(true, Relaxed);
                let site = site.clone();
                async move {
                    // All else may wait for the sizes of a source's files.
                    match request.uri().path() {
                        "/healthz" | "/readyz" | "/livez" => Ok(site.answer(&request)),
                        live::PATH if request.method() == Method::POST => Ok(site.read_live(request).await),
                        _ => tokio::task::spawn_blocking(move || site.answer(&request)).await,
                    }
                }
            });
            let served = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE_FOR_REQUEST)
                .keep_alive(false)
                .max_buf_size(MAX_REQUEST)
                .serve_connection(TokioIo::new(stream), answer);
            drop(tokio::time::timeout(PATIENCE, served).await);
        });
        open.push_back((task, has_asked));
        // In a flood, each gets a chance to be read before the next is let in.
        tokio::task::yield_now().await;
    }
}

fn verdict(outcome: Result<()>) -> (StatusCode, &'static str, String) {
    match outcome {
        Ok(()) => (StatusCode::OK, TEXT, "ok\n".to_owned()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{error}\n")),
    }
}

impl Site {
    async fn read_live(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, body) = match &self.door {
            Some(door) => door.answer(request).await,
            None => (
                StatusCode::FORBIDDEN,
                "the job answers no live reads; start it with `--live` and a token".to_owned(),
            ),
        };
        response(status, if status.is_success() { "application/json" } else { TEXT }, body)
    }

    fn page(&self) -> String {
        let mut report = Report::of(&self.monitor, &self.rates);
        let others = self.reports.as_ref().map(|reports| reports.complete(&mut report));
        let Report { status, rates, illness } = report;
        let layout = self.layout.get_or_init(|| Layout::of(&status.steps)).as_ref();
        page(&View { status: &status, rates: &rates, illness, others }, layout).into_string()
    }
    fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let (status, content_type, body) = match request.uri().path() {
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                (StatusCode::METHOD_NOT_ALLOWED, TEXT, "this server only reads\n".to_owned())
            }
            "/metrics" => (StatusCode::OK, Monitor::CONTENT_TYPE, self.monitor.metrics()),
            "/healthz" => verdict(self.monitor.health()),
            "/readyz" => verdict(self.monitor.readiness()),
            "/livez" => verdict(self.monitor.liveness()),
            "/" => (StatusCode::OK, "text/html; charset=utf-8", self.page()),
            "/page.js" => {
                (StatusCode::OK, "text/javascript; charset=utf-8", include_str!("page.js").to_owned())
            }
            _ => (
                StatusCode::NOT_FOUND,
                TEXT,
                "there are only /, /metrics, /healthz, /readyz and /livez\n".to_owned(),
            ),
        };
        response(status, content_type, body)
    }
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::ALLOW, "GET, HEAD"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
