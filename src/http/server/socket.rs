//! A client's socket, with a timeout for a client that stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use super::pool::{Activity, ActivitySender};

/// A TCP stream whose writes report their progress, and fail after making none for a while.
pub struct Socket {
    stream: TcpStream,
    activity: ActivitySender,
    write_timeout: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    /// Wraps `stream`. A write may be blocked for as long as `write_timeout`.
    pub fn new(stream: TcpStream, activity: ActivitySender, write_timeout: Duration) -> Socket {
        // Only latency is lost if this fails.
        let _ = stream.set_nodelay(true);
        Socket { stream, activity, write_timeout, stall: None }
    }

    /// Returns the client's first byte without consuming it, or 0 if the client sends nothing.
    pub async fn peek(&self) -> io::Result<u8> {
        let mut first = [0];
        self.stream.peek(&mut first).await.map(|_| first[0])
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let written @ Poll::Ready(_) = Pin::new(&mut self.stream).poll_write_vectored(context, slices) {
            self.stall = None;
            self.activity.send_replace(Activity::WaitingSince(Instant::now()));
            return written;
        }
        let write_timeout = self.write_timeout;
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(write_timeout))).as_mut().poll(context));
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the client stopped reading")))
    }

    // Without this, hyper would copy every response body into its own buffer.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
