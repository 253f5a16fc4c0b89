//! Binds addresses and accepts connections on them.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::net::{TcpListener, TcpStream};

use super::error::Error;

const ADDRESS_FORMS: &str = "write HOST:PORT, such as 127.0.0.1:9465 or [::1]:9465, or :PORT for all interfaces";
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
const ACCEPT_WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The client's address, found in the extensions of every request. An IPv4 client of an IPv6 socket appears as IPv4.
#[derive(Clone, Copy, Debug)]
pub struct Peer(pub SocketAddr);

/// A bound socket that belongs to no runtime yet.
pub struct Listener {
    socket: std::net::TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    fn bind(address: SocketAddr) -> io::Result<Listener> {
        let socket = std::net::TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        Ok(Listener { address: socket.local_addr()?, socket })
    }
}

/// Binds all of `addresses`, or none.
pub fn bind_all(addresses: &[String]) -> Result<Vec<Listener>, Error> {
    if addresses.is_empty() {
        return Err(Error::Listen { address: String::new(), message: format!("no address given; {ADDRESS_FORMS}") });
    }
    let mut listeners = Vec::new();
    for address in addresses {
        listeners.extend(bind(address).map_err(|error| {
            let fix = match error.kind() {
                ErrorKind::AddrInUse => "stop the program that holds the port, or choose another --web.listen-address",
                ErrorKind::PermissionDenied => "choose a port above 1023 with --web.listen-address",
                ErrorKind::AddrNotAvailable => "give --web.listen-address an address of this machine",
                _ => ADDRESS_FORMS,
            };
            Error::Listen { address: address.clone(), message: format!("{error}; {fix}") }
        })?);
    }
    Ok(listeners)
}

/// Binds everything that `address` stands for: a client may resolve `localhost` to either family.
fn bind(address: &str) -> io::Result<Vec<Listener>> {
    let mut candidates: Vec<SocketAddr> = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
        None => address.to_socket_addrs()?.collect(),
    };
    candidates.dedup();
    let mut bound = Vec::<Listener>::new();
    let mut failure = io::Error::other("the name has no address");
    for mut candidate in candidates {
        // On most systems the IPv6 wildcard covers IPv4 too, and a port picked for one may be taken in the other.
        let optional = !bound.is_empty() && (candidate.ip().is_unspecified() || candidate.port() == 0);
        if let Some(first) = bound.first() {
            candidate.set_port(first.address.port());
        }
        match Listener::bind(candidate) {
            Ok(listener) => bound.push(listener),
            Err(error) if error.kind() == ErrorKind::AddrInUse && !optional => return Err(error),
            // One family is enough: IPv6 is often switched off.
            Err(error) => failure = error,
        }
    }
    if bound.is_empty() { Err(failure) } else { Ok(bound) }
}

/// Accepts connections from several sockets in turn.
pub struct Acceptor {
    sockets: Vec<TcpListener>,
    last_warning: Option<Instant>,
}

impl Acceptor {
    /// Hands the sockets to the current runtime.
    pub fn new(listeners: Vec<Listener>) -> Acceptor {
        let register = |Listener { socket, address }| {
            TcpListener::from_std(socket).inspect_err(|error| tracing::error!("cannot serve {address}: {error}")).ok()
        };
        Acceptor { sockets: listeners.into_iter().filter_map(register).collect(), last_warning: None }
    }

    /// The next connection, or `None` after a pause if the system cannot provide it.
    pub async fn accept(&mut self) -> Option<(TcpStream, Peer)> {
        loop {
            match poll_fn(|context| self.poll_accept(context)).await {
                Ok((stream, from)) => return Some((stream, Peer((from.ip().to_canonical(), from.port()).into()))),
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    if self.last_warning.is_none_or(|at| at.elapsed() > ACCEPT_WARNING_INTERVAL) {
                        self.last_warning = Some(Instant::now());
                        tracing::warn!("cannot accept a connection, retrying: {error}");
                    }
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                    return None;
                }
            }
        }
    }

    fn poll_accept(&mut self, context: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        for _ in 0..self.sockets.len() {
            // The sockets take turns, so that a busy one cannot starve the others.
            self.sockets.rotate_left(1);
            if let ready @ Poll::Ready(_) = self.sockets[0].poll_accept(context) {
                return ready;
            }
        }
        Poll::Pending
    }
}
