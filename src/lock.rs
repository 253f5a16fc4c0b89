//! Locks that pass a panic on.

use std::sync::{Mutex, MutexGuard};

/// Locks a mutex. If a holder panicked, its data may be half changed, so the panic spreads.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no thread panics while it holds a lock")
}
