//! The signals that `serve` obeys.

use std::sync::mpsc::{Receiver, sync_channel};

/// Catches the signals to stop from now on, and ends when one comes.
#[cfg(unix)]
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

/// Catches SIGHUP from now on. Signals that come while an earlier one still waits in the channel are merged with it.
#[cfg(unix)]
pub fn hangups() -> std::io::Result<Receiver<()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangup = signal(SignalKind::hangup())?;
    let (sender, receiver) = sync_channel(1);
    tokio::spawn(async move {
        while hangup.recv().await.is_some() {
            let _ = sender.try_send(());
        }
    });
    Ok(receiver)
}

/// Windows has no such signal, so the channel is closed.
#[cfg(windows)]
pub fn hangups() -> std::io::Result<Receiver<()>> {
    Ok(sync_channel(1).1)
}
