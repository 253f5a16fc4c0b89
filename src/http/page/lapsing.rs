//! A value that exists only while it is in use.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::lock;

/// The value, and when it lapses.
type Held<T> = Arc<Mutex<Option<(Arc<T>, Instant)>>>;

pub struct Lapsing<T> {
    held: Held<T>,
    keep_for: Duration,
}

impl<T: Default + Send + Sync + 'static> Lapsing<T> {
    pub fn new(keep_for: Duration) -> Self {
        Self { held: Arc::default(), keep_for }
    }

    /// The value, made anew if it has lapsed. Call it on the runtime.
    pub fn get(&self) -> Arc<T> {
        let mut held = lock(&self.held);
        let (value, lapses) = held.get_or_insert_with(|| {
            tokio::spawn(drop_when_idle(self.held.clone()));
            (Arc::default(), Instant::now())
        });
        *lapses = Instant::now() + self.keep_for;
        value.clone()
    }
}

async fn drop_when_idle<T: Send + Sync + 'static>(held: Held<T>) {
    loop {
        let lapses = {
            let mut held = lock(&held);
            if let Some(lapsed) = held.take_if(|(_, lapses)| *lapses <= Instant::now()) {
                // Freeing a long list takes time, which the thread that answers scrapes does not have.
                tokio::task::spawn_blocking(move || drop(lapsed));
            }
            held.as_ref().map(|(_, lapses)| *lapses)
        };
        let Some(lapses) = lapses else { return };
        sleep_until(lapses).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_is_made_on_first_use_shared_and_then_dropped() {
        let lapsing = Lapsing::<u8>::new(Duration::from_millis(1));
        assert!(lock(&lapsing.held).is_none());
        let value = Arc::downgrade(&lapsing.get());
        assert!(value.ptr_eq(&Arc::downgrade(&lapsing.get())));
        while value.strong_count() > 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert!(!value.ptr_eq(&Arc::downgrade(&lapsing.get())));
    }
}
