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
use tower_http::compression::{CompressionLayer, CompressionLevel};

use super::auth::Authenticator;
use super::limits::Limits;
use super::listen::Peer;
use super::pool::{Activity, ActivitySender};
use super::settings::Settings;
use super::socket::Socket;
use super::tls::Tls;

const USE_HTTPS: &[u8] = b"HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS: use https://\n";

/// What all connections share.
pub struct Shared {
    router: TowerToHyperService<axum::Router>,
    authenticator: Authenticator,
    limits: Limits,
    /// A path that checks credentials itself, so basic authentication does not apply to it.
    auth_exempt_path: Option<&'static str>,
}

impl Shared {
    /// Prepares to serve `router`, with gzip for the clients that accept it.
    pub fn new(router: axum::Router, limits: Limits, auth_exempt_path: Option<&'static str>) -> Shared {
        // Compression runs on the thread that serves all connections, so it has to be quick.
        let router = router.layer(CompressionLayer::new().quality(CompressionLevel::Fastest));
        Shared {
            router: TowerToHyperService::new(router),
            authenticator: Authenticator::new(),
            limits,
            auth_exempt_path,
        }
    }
}

/// Serves a client until it leaves or `updates` changes or closes.
///
/// A connection uses one version of the settings, so keep-alive cannot outlast a revoked certificate or user.
pub async fn serve(
    shared: Arc<Shared>,
    stream: TcpStream,
    peer: Peer,
    activity: ActivitySender,
    mut updates: watch::Receiver<Arc<Settings>>,
) {
    let settings = updates.borrow_and_update().clone();
    let socket = Socket::new(stream, activity.clone(), shared.limits.stalled_write);
    let connection = Connection { shared, settings, peer, activity };
    if let Err(error) = connection.run(socket, updates).await {
        tracing::debug!(client = %peer.0, "connection ended: {error}");
    }
}

struct Connection {
    shared: Arc<Shared>,
    settings: Arc<Settings>,
    peer: Peer,
    activity: ActivitySender,
}

impl Connection {
    async fn run(&self, socket: Socket, mut updates: watch::Receiver<Arc<Settings>>) -> io::Result<()> {
        let Some(tls) = &self.settings.tls else { return self.serve_http(socket, updates).await };
        let stream = tokio::select! {
            stream = tokio::time::timeout(self.shared.limits.handshake, handshake(tls, socket)) => stream??,
            _ = updates.changed() => return Ok(()),
        };
        self.serve_http(stream, updates).await
    }

    async fn serve_http(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        mut updates: watch::Receiver<Arc<Settings>>,
    ) -> io::Result<()> {
        let mut http = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.shared.limits.headers)
                .max_header_size(self.shared.limits.header_bytes)
                .serve_connection(TokioIo::new(stream), service_fn(|request| self.respond(request)))
        );
        tokio::select! {
            // Updates are checked first, so that a client that pipelines requests cannot delay the new settings.
            biased;
            _ = updates.changed() => http.as_mut().graceful_shutdown(),
            result = &mut http => return result.map_err(io::Error::other),
        }
        http.await.map_err(io::Error::other)
    }

    async fn respond(&self, mut request: Request<Incoming>) -> Result<Response, Infallible> {
        let is_authorized = self.shared.auth_exempt_path == Some(request.uri().path())
            || self.shared.authenticator.is_authorized(&self.settings.users, request.headers(), self.peer.0.ip()).await;
        let mut response = if is_authorized {
            request.extensions_mut().insert(self.peer);
            self.activity.send_replace(Activity::Handling);
            let response = self.shared.router.call(request).await?;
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
