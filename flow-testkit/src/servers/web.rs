//! An HTTP server that a test answers for.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use flow_core::Fallible;
use flow_core::engine::Locking;

/// What a [`WebServer`] was asked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WebRequest {
    /// Such as `POST`.
    pub method: String,
    /// With its query.
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// As text.
    pub body: String,
}

/// Answers each request with the status and the JSON that a function gives. Dropping it closes its port.
#[derive(Debug)]
pub struct WebServer {
    scheme: &'static str,
    port: u16,
    is_closed: Arc<AtomicBool>,
    headers: Arc<Mutex<String>>,
}

impl WebServer {
    /// Starts it on a free port.
    pub fn start(answer: impl Fn(&WebRequest) -> (u16, String) + Send + Sync + 'static) -> Fallible<Self> {
        Self::listen("http", move |stream, headers| serve(stream, headers, &answer))
    }

    /// Starts one that answers as `status` says, and passes each request on to the test.
    pub fn recording(
        status: impl Fn(&WebRequest) -> u16 + Send + Sync + 'static,
    ) -> Fallible<(Self, mpsc::Receiver<WebRequest>)> {
        let (sender, requests) = mpsc::channel();
        let answer = move |request: &WebRequest| {
            drop(sender.send(request.clone()));
            (status(request), String::new())
        };
        Ok((Self::start(answer)?, requests))
    }

    /// Starts one with TLS, whose certificate it writes to `certificate.pem` in `folder`.
    #[cfg(feature = "tls")]
    pub fn with_tls(
        folder: &crate::Scratch,
        answer: impl Fn(&WebRequest) -> (u16, String) + Send + Sync + 'static,
    ) -> Fallible<Self> {
        use openssl::ssl::{SslAcceptor, SslFiletype, SslMethod};

        super::make_certificate(folder)?;
        let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
        builder.set_certificate_chain_file(folder.path("certificate.pem"))?;
        builder.set_private_key_file(folder.path("key.pem"), SslFiletype::PEM)?;
        let acceptor = builder.build();
        Self::listen("https", move |stream, headers| serve(acceptor.accept(stream)?, headers, &answer))
    }

    /// Adds a line such as `Retry-After: 1` to its answers on later connections.
    pub fn add_header(&self, line: &str) {
        *self.headers.locked() += &format!("\r\n{line}");
    }

    /// Its address, with no slash at the end.
    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, self.port)
    }

    fn listen(
        scheme: &'static str,
        serve: impl Fn(TcpStream, &str) -> Fallible + Send + Sync + 'static,
    ) -> Fallible<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server = Self {
            scheme,
            port: listener.local_addr()?.port(),
            is_closed: Arc::default(),
            headers: Arc::default(),
        };
        let is_closed = server.is_closed.clone();
        let headers = server.headers.clone();
        let serve = Arc::new(serve);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_closed.load(SeqCst)) {
                let serve = serve.clone();
                let headers = headers.locked().clone();
                std::thread::spawn(move || drop(serve(stream, &headers)));
            }
        });
        Ok(server)
    }
}

impl Drop for WebServer {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        // The listener sees the flag only when a connection comes.
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

fn serve(
    stream: impl Read + Write,
    more_headers: &str,
    answer: &impl Fn(&WebRequest) -> (u16, String),
) -> Fallible {
    let mut stream = BufReader::new(stream);
    loop {
        let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(first) = lines.next() else { return Ok(()) };
        let header =
            |line: String| line.split_once(": ").map(|(name, text)| (name.to_lowercase(), text.to_owned()));
        let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
        let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |len| len.parse())?];
        stream.read_exact(&mut body)?;
        let [method, path] = [0, 1].map(|word| first.split(' ').nth(word).unwrap_or_default().to_owned());
        let (status, json) = answer(&WebRequest { method, path, headers, body: String::from_utf8(body)? });
        let head =
            format!("HTTP/1.1 {status} \r\nContent-Type: application/json\r\nContent-Length: {}", json.len());
        stream.get_mut().write_all(format!("{head}{more_headers}\r\n\r\n{json}").as_bytes())?;
    }
}
