//! One connection, from the handshake to its last response.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use axum::http::{Request, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::server::TlsStream;

use super::auth::Authenticator;
use super::pool::{Activity, ActivityReport};
use super::settings::Settings;
use super::socket::Socket;
use super::tls::Tls;
use super::{Limits, Peer};

const USE_HTTPS: &[u8] = b"HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS: use https://\n";

/// What all connections share.
pub struct Site {
    router: TowerToHyperService<axum::Router>,
    authenticator: Authenticator,
    limits: Limits,
    /// The path that basic authentication leaves alone.
    self_guarded: Option<&'static str>,
}

impl Site {
    /// Prepares to serve `router`.
    pub fn new(router: axum::Router, limits: Limits, self_guarded: Option<&'static str>) -> Site {
        Site { router: TowerToHyperService::new(router), authenticator: Authenticator::new(), limits, self_guarded }
    }
}

/// Serves a client until it leaves or `updates` changes or closes.
///
/// A connection lives under one version of the settings, so keep-alive cannot outlast a revoked certificate or user.
pub async fn serve(
    site: Arc<Site>,
    stream: TcpStream,
    peer: Peer,
    activity: ActivityReport,
    mut updates: watch::Receiver<Arc<Settings>>,
) {
    let settings = updates.borrow_and_update().clone();
    let socket = Socket::new(stream, activity.clone(), site.limits.stalled_write);
    let connection = Connection { site, settings, peer, activity };
    if let Err(error) = connection.run(socket, updates).await {
        tracing::debug!(client = %peer.0, "connection ended: {error}");
    }
}

struct Connection {
    site: Arc<Site>,
    settings: Arc<Settings>,
    peer: Peer,
    activity: ActivityReport,
}

impl Connection {
    async fn run(&self, socket: Socket, mut updates: watch::Receiver<Arc<Settings>>) -> io::Result<()> {
        let Some(tls) = &self.settings.tls else { return self.speak_http(socket, updates).await };
        let stream = tokio::select! {
            stream = tokio::time::timeout(self.site.limits.handshake, handshake(tls, socket)) => stream??,
            _ = updates.changed() => return Ok(()),
        };
        self.speak_http(stream, updates).await
    }

    async fn speak_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        mut updates: watch::Receiver<Arc<Settings>>,
    ) -> io::Result<()> {
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.site.limits.headers)
                .max_header_size(self.site.limits.header_bytes)
                .serve_connection(TokioIo::new(stream), service_fn(|request| self.respond(request)))
        );
        tokio::select! {
            // Checked first, so that a client that pipelines requests cannot put off the new settings.
            biased;
            _ = updates.changed() => http.as_mut().graceful_shutdown(),
            result = &mut http => return result.map_err(io::Error::other),
        }
        http.await.map_err(io::Error::other)
    }

    async fn respond(&self, mut request: Request<Incoming>) -> Result<Response, Infallible> {
        let admitted = self.site.self_guarded == Some(request.uri().path())
            || self.site.authenticator.admits(&self.settings.users, request.headers(), self.peer.0.ip()).await;
        let mut response = if admitted {
            request.extensions_mut().insert(self.peer);
            self.activity.send_replace(Activity::Handling);
            let response = self.site.router.call(request).await?;
            self.activity.send_replace(Activity::WaitingSince(Instant::now()));
            response
        } else {
            tracing::debug!(client = %self.peer.0, "refused a request without a valid user name and password");
            let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="dsh-exporter", charset="UTF-8""#)];
            (StatusCode::UNAUTHORIZED, challenge, "Unauthorized\n").into_response()
        };
        response.headers_mut().extend(self.settings.headers.clone());
        Ok(response)
    }
}

async fn handshake(tls: &Tls, mut socket: Socket) -> io::Result<TlsStream<Socket>> {
    // An HTTP method starts with a capital letter, and a TLS record never does.
    if socket.peek().await?.is_ascii_uppercase() {
        socket.write_all(USE_HTTPS).await?;
        socket.shutdown().await?;
        // Closing with the request unread would reset the connection and lose the answer.
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
        return Err(io::Error::other("the client sent plain HTTP to a TLS port"));
    }
    tls.accept(socket).await
}
