//! One session in depth, as the page and `show` present it. It holds no conversation text.

mod events;
mod family;
mod session;
mod transcript;

pub use events::{Change, EventRow};
pub use family::Family;
pub use session::{History, PastRequest};
pub use transcript::{Message, MessageView};
