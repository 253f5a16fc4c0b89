//! A value that exists only while it is in use.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::lock;

/// The value, and when it expires.
type Slot<T> = Arc<Mutex<Option<(Arc<T>, Instant)>>>;

pub struct IdleCache<T> {
    slot: Slot<T>,
    keep_for: Duration,
}

impl<T: Default + Send + Sync + 'static> IdleCache<T> {
    pub fn new(keep_for: Duration) -> Self {
        Self { slot: Arc::default(), keep_for }
    }

    /// The value, made anew if it has expired. Call it on the runtime.
    pub fn get(&self) -> Arc<T> {
        let mut slot = lock(&self.slot);
        let (value, expires_at) = slot.get_or_insert_with(|| {
            tokio::spawn(drop_when_idle(self.slot.clone()));
            (Arc::default(), Instant::now())
        });
        *expires_at = Instant::now() + self.keep_for;
        value.clone()
    }
}

async fn drop_when_idle<T: Send + Sync + 'static>(slot: Slot<T>) {
    loop {
        let expires_at = {
            let mut slot = lock(&slot);
            if let Some(expired) = slot.take_if(|(_, expires_at)| *expires_at <= Instant::now()) {
                // Freeing a long list takes time, which the thread that answers scrapes does not have.
                tokio::task::spawn_blocking(move || drop(expired));
            }
            slot.as_ref().map(|(_, expires_at)| *expires_at)
        };
        let Some(expires_at) = expires_at else { return };
        sleep_until(expires_at).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_is_made_on_first_use_shared_and_then_dropped() {
        let cache = IdleCache::<u8>::new(Duration::from_millis(1));
        assert!(lock(&cache.slot).is_none());
        let value = Arc::downgrade(&cache.get());
        assert!(value.ptr_eq(&Arc::downgrade(&cache.get())));
        while value.strong_count() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert!(!value.ptr_eq(&Arc::downgrade(&cache.get())));
    }
}
