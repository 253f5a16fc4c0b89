//! The limits that keep slow or numerous clients from blocking a scrape.

use std::time::Duration;

/// The limits and timeouts. They are fields so that tests can shorten them.
#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    pub header_bytes: usize,
    pub handshake: Duration,
    /// This timeout starts at the end of the previous response, so it also limits how long a connection is idle.
    pub headers: Duration,
    pub stalled_write: Duration,
    pub shutdown: Duration,
    pub reload_interval: Duration,
}

pub const LIMITS: Limits = Limits {
    // This leaves room for other files under the default descriptor limit of macOS, which is 256.
    connections: 128,
    header_bytes: 32 * 1024,
    handshake: Duration::from_secs(10),
    // This is longer than Prometheus's default scrape interval of a minute.
    headers: Duration::from_secs(75),
    stalled_write: Duration::from_secs(30),
    shutdown: Duration::from_secs(2),
    reload_interval: Duration::from_secs(1),
};

/// Each plugin holds a connection until its batch is committed. This is below the usual limit of 1,024 descriptors.
pub const GATEWAY_CONNECTIONS: usize = 768;
