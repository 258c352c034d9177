//! Asks a running job.

use std::time::Duration;

use flow_core::{BoxError, Error, ErrorKind, Fallible, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;

use super::protocol::{PATH, Question};
use super::token::Token;

const MAX_ANSWER: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
enum ClientError {
    #[error("`{address}` is no address of a job; give what its `--http` has, as in http://127.0.0.1:9464")]
    Address { address: String },
    #[error("the job at {address} does not answer: {source}")]
    NoAnswer { address: String, source: BoxError },
    #[error("{address} answers with {status}, and so is no job of this release")]
    Stranger { address: String, status: StatusCode },
    #[error("{message}")]
    Refused { message: String },
}

pub(crate) struct Client {
    /// `HOST:PORT`.
    address: String,
    token: Token,
    patience: Duration,
}

impl Client {
    /// Whether `text` names a job's server, and not its checkpoints.
    pub(crate) fn is_address(text: &str) -> bool {
        let has_port = text
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok());
        text.starts_with("http://") || (has_port && !std::path::Path::new(text).exists())
    }

    pub(crate) fn new(address: &str, token: Token) -> Result<Self> {
        let bare = address.strip_prefix("http://").unwrap_or(address).trim_end_matches('/');
        let has_port =
            |authority: hyper::http::uri::Authority| authority.port().is_some() && !bare.contains('@');
        if !bare.parse().is_ok_and(has_port) {
            // What comes before an `@` may be a password.
            let address = address.rsplit('@').next().unwrap_or_default().to_owned();
            return Err(Error::invalid(ClientError::Address { address }));
        }
        Ok(Self { address: bare.to_owned(), token, patience: Duration::from_secs(10) })
    }

    pub(super) fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    pub(crate) async fn ask<T: DeserializeOwned>(&self, question: &Question) -> Result<T> {
        let (address, token) = (self.address.clone(), self.token.read()?);
        let exchange = tokio::time::timeout(self.patience, self.exchange(question, &token));
        let (status, body) = match exchange.await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(answer) => answer,
            Err(source) => {
                return Err(Error::new(ErrorKind::Unavailable, ClientError::NoAnswer { address, source }));
            }
        };
        let kind = match status {
            StatusCode::OK if let Ok(answer) = serde_json::from_slice(&body) => return Ok(answer),
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Invalid,
            StatusCode::SERVICE_UNAVAILABLE => ErrorKind::Unavailable,
            status => return Err(Error::invalid(ClientError::Stranger { address, status })),
        };
        Err(Error::new(
            kind,
            ClientError::Refused { message: format!("{:.2000}", String::from_utf8_lossy(&body).trim()) },
        ))
    }

    async fn exchange(&self, question: &Question, token: &str) -> Fallible<(StatusCode, Bytes)> {
        let stream = tokio::net::TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = Request::post(PATH)
            .header(header::HOST, &self.address)
            .header(header::AUTHORIZATION, format!("Bearer {token}"))
            .body(Full::<Bytes>::from(serde_json::to_vec(question)?))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status, Limited::new(body, MAX_ANSWER).collect().await?.to_bytes()))
    }
}
