//! The HTTP listener: sockets, TLS, basic authentication, compression and limits.
//!
//! It serves any [`axum::Router`]. `docs/web-config.md` describes its configuration file.

mod auth;
mod connection;
mod error;
mod file_format;
mod files;
mod limits;
mod listen;
mod pool;
mod reload;
mod settings;
mod socket;
#[cfg(test)]
mod tests;
mod tls;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;

use self::connection::Shared;
pub use self::error::Error;
use self::limits::{GATEWAY_CONNECTIONS, LIMITS, Limits};
use self::listen::{Acceptor, Listener};
use self::pool::Pool;
use self::settings::Settings;

/// Bound sockets and a validated configuration, ready to [`run`](Self::run).
pub struct Server {
    listeners: Vec<Listener>,
    config_file: Option<PathBuf>,
    settings: Settings,
    limits: Limits,
    auth_exempt_path: Option<&'static str>,
}

impl Server {
    /// Validates the configuration file and binds every address. It needs no runtime.
    ///
    /// An address is `host:port`, or `:port` for all interfaces. Port 0 picks a free port.
    pub fn bind(addresses: &[String], config_file: Option<&Path>) -> Result<Server, Error> {
        let settings = Self::load_settings(config_file)?;
        let listeners = listen::bind_all(addresses)?;
        Ok(Server {
            listeners,
            config_file: config_file.map(Path::to_owned),
            settings,
            limits: LIMITS,
            auth_exempt_path: None,
        })
    }

    /// Validates the configuration file alone.
    pub fn validate(config_file: Option<&Path>) -> Result<(), Error> {
        Self::load_settings(config_file).map(drop)
    }

    fn load_settings(config_file: Option<&Path>) -> Result<Settings, Error> {
        match config_file {
            Some(path) => Settings::load(path).map_err(|error| error.in_file(path)),
            None => Ok(Settings::default()),
        }
    }

    /// Allows more connections, and exempts `path` from basic authentication because it checks tokens itself.
    pub fn enable_ingest(&mut self, path: &'static str) {
        self.auth_exempt_path = Some(path);
        self.limits.connections = GATEWAY_CONNECTIONS;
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
        let Server { listeners, config_file, settings, limits, auth_exempt_path } = self;
        let shared = Arc::new(Shared::new(router, limits, auth_exempt_path));
        let current = watch::Sender::new(Arc::new(settings));
        let mut pool = Pool::new(limits.connections);
        let accept_forever = async {
            let mut acceptor = Acceptor::new(listeners);
            loop {
                match acceptor.accept().await {
                    Some((stream, peer)) => pool.spawn(peer.0.ip(), |activity| {
                        connection::serve(shared.clone(), stream, peer, activity, current.subscribe())
                    }),
                    // The usual cause is a lack of descriptors, which closing a connection relieves.
                    None => pool.evict(),
                }
                // Yielding lets the new connection start, and an evicted one close, before the next is accepted.
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            () = shutdown => {}
            () = accept_forever => {}
            () = reload::watch_files(config_file, &current, limits.reload_interval) => {}
        }
        // Connections watch this channel, and close after their current request.
        drop(current);
        pool.close(limits.shutdown).await;
    }
}
