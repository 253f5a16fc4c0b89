//! Bounds the memory of large answers that clients have yet to read.
//!
//! A new answer never waits for room, or clients that read nothing could keep a scraper out. It breaks off the oldest.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll};

use axum::body::{Body, Bytes};
use hyper::body::{Frame, SizeHint};

use crate::lock;

const MAX_BYTES: usize = 64 << 20;

/// This many answers are kept whatever their size, so that a pair of scrapers never break off each other's.
const MIN_ANSWERS: usize = 4;

/// A connection gets copies of this size, since a slice would keep the whole answer alive.
const CHUNK_BYTES: usize = 32 << 10;

/// `None` once the answer was broken off.
type Text = Mutex<Option<Vec<u8>>>;

/// The answers that are being sent, oldest first, each with its size.
#[derive(Default)]
pub struct Answers(Mutex<VecDeque<(Weak<Text>, usize)>>);

impl Answers {
    /// A body that sends this text, unless later answers need its room first.
    pub fn body(&self, mut text: Vec<u8>) -> Body {
        text.shrink_to_fit();
        let length = text.len();
        let text = Arc::new(Mutex::new(Some(text)));
        let mut answers = lock(&self.0);
        answers.retain(|(text, _)| text.strong_count() > 0);
        answers.push_back((Arc::downgrade(&text), length));
        while answers.len() > MIN_ANSWERS && answers.iter().map(|(_, size)| size).sum::<usize>() > MAX_BYTES {
            if let Some(oldest) = answers.pop_front().and_then(|(text, _)| text.upgrade()) {
                *lock(&oldest) = None;
            }
        }
        Body::new(Answer { text, sent: 0, length })
    }
}

struct Answer {
    text: Arc<Text>,
    sent: usize,
    length: usize,
}

impl hyper::body::Body for Answer {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let range = self.sent..self.length.min(self.sent + CHUNK_BYTES);
        if range.is_empty() {
            return Poll::Ready(None);
        }
        self.sent = range.end;
        let chunk = lock(&self.text).as_ref().map(|text| Frame::data(Bytes::copy_from_slice(&text[range])));
        Poll::Ready(Some(chunk.ok_or_else(|| io::Error::other("the client read too slowly"))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.length - self.sent) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn answers_that_nobody_reads_give_way_to_new_ones() {
        const SIZE: usize = MAX_BYTES / 8;
        let answers = Answers::default();
        let unread: Vec<_> = (0..120).map(|_| answers.body(vec![0; SIZE])).collect();
        let mut lengths = Vec::new();
        for body in unread {
            lengths.push(axum::body::to_bytes(body, SIZE).await.ok().map(|text| text.len()));
        }
        assert_eq!(lengths, [vec![None; 112], vec![Some(SIZE); 8]].concat());
    }
}
