//! One session in the terminal, conversation text included.

mod chart;
mod messages;
mod overview;
mod recall;
mod search;
mod text;
mod view;

pub use overview::overview;
pub use recall::recall;
pub use search::search;
pub use view::Show;
