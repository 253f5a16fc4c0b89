//! The HTTP listener: sockets, TLS, basic authentication and the limits that keep a scrape answerable.
//!
//! It serves any [`axum::Router`]. `docs/web-config.md` describes its configuration file.

mod auth;
mod config;
mod connection;
mod encoding;
mod listen;
mod pool;
mod reload;
mod settings;
mod socket;
#[cfg(test)]
mod tests;
mod tls;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use self::connection::Site;
pub use self::encoding::encoded;
use self::listen::{Acceptor, Listener};
use self::pool::Pool;
use self::settings::Settings;

/// Why the server cannot start. The message is complete, and holds no secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An address cannot be bound.
    #[error("cannot listen on {address:?}: {problem}")]
    Listen { address: String, problem: String },
    /// The configuration file, or a file that it names, cannot be used.
    #[error("web config {}{}: {problem}", path.display(), line.map(|n| format!(", line {n}")).unwrap_or_default())]
    Config { path: PathBuf, line: Option<u64>, problem: String },
}

/// The client's address, found in the extensions of every request. An IPv4 client of an IPv6 socket appears as IPv4.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub SocketAddr);

/// The server's limits and intervals, gathered so that tests can shorten them.
#[derive(Clone, Copy)]
struct Limits {
    connections: usize,
    header_bytes: usize,
    handshake: Duration,
    /// Runs from the end of the previous response, so it is also how long a connection may be idle.
    headers: Duration,
    stalled_write: Duration,
    shutdown: Duration,
    reload_interval: Duration,
}

const LIMITS: Limits = Limits {
    // Leaves room for other files under the default descriptor limit of macOS, which is 256.
    connections: 128,
    header_bytes: 32 * 1024,
    handshake: Duration::from_secs(10),
    // Longer than Prometheus's default scrape interval of a minute.
    headers: Duration::from_secs(75),
    stalled_write: Duration::from_secs(30),
    shutdown: Duration::from_secs(2),
    reload_interval: Duration::from_secs(1),
};

/// Each sender holds a connection until its batch is committed. This stays under the usual limit of 1,024 descriptors.
const CONNECTIONS_WITH_SENDERS: usize = 768;

/// Bound sockets and a validated configuration, ready to [`run`](Self::run).
pub struct Server {
    listeners: Vec<Listener>,
    config_file: Option<PathBuf>,
    settings: Settings,
    limits: Limits,
    self_guarded: Option<&'static str>,
}

impl Server {
    /// Validates the configuration file and binds every address. Needs no runtime.
    ///
    /// An address is `host:port`, or `:port` for all interfaces. Port 0 picks a free port.
    pub fn bind(addresses: &[String], config_file: Option<&Path>) -> Result<Server, Error> {
        let settings = match config_file {
            Some(path) => Settings::load(path).map_err(|problem| problem.in_file(path))?,
            None => Settings::default(),
        };
        let listeners = listen::bind_all(addresses)?;
        Ok(Server {
            listeners,
            config_file: config_file.map(Path::to_owned),
            settings,
            limits: LIMITS,
            self_guarded: None,
        })
    }

    /// Prepares for many senders, which post to a path that checks their credentials itself.
    pub fn admit_senders(&mut self, path: &'static str) {
        (self.self_guarded, self.limits.connections) = (Some(path), CONNECTIONS_WITH_SENDERS);
    }

    /// The base URL of each bound socket, such as `http://127.0.0.1:9465`.
    pub fn urls(&self) -> Vec<String> {
        let scheme = if self.settings.tls.is_some() { "https" } else { "http" };
        self.listeners.iter().map(|listener| format!("{scheme}://{}", listener.address)).collect()
    }

    /// Whether only this machine can connect.
    pub fn is_loopback(&self) -> bool {
        self.listeners.iter().all(|listener| listener.address.ip().to_canonical().is_loopback())
    }

    /// Serves `router` until `shutdown` completes, then gives requests in flight a moment to finish.
    pub async fn run(self, router: axum::Router, shutdown: impl Future<Output = ()>) {
        let Server { listeners, config_file, settings, limits, self_guarded } = self;
        let site = Arc::new(Site::new(router, limits, self_guarded));
        let current = watch::Sender::new(Arc::new(settings));
        let mut pool = Pool::new(limits.connections);
        let accept_forever = async {
            let mut acceptor = Acceptor::new(listeners);
            loop {
                match acceptor.accept().await {
                    Some((stream, peer)) => pool.admit(peer.0.ip(), |activity| {
                        connection::serve(site.clone(), stream, peer, activity, current.subscribe())
                    }),
                    // The usual cause is a lack of descriptors, which closing a connection relieves.
                    None => pool.evict(),
                }
                // Lets the new connection start and an evicted one close before a flood brings the next.
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            () = shutdown => {}
            () = accept_forever => {}
            () = reload::follow(config_file, &current, limits.reload_interval) => {}
        }
        // Connections watch this channel, and close after their current request.
        drop(current);
        pool.close(limits.shutdown).await;
    }
}
