//! The page's files, which are part of the binary.

use axum::Router;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

macro_rules! files {
    ($($content_type:literal: $($name:literal)+;)+) => {
        &[$($((concat!("/assets/", $name), $content_type, include_str!(concat!("assets/", $name)))),+),+]
    };
}

/// Each file's path, content type and content.
const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "list.css" "session.css" "style.css";
    "text/javascript; charset=utf-8": "api.js" "bars.js" "chart.js" "composition.js" "dom.js" "events.js" "format.js"
        "history.js" "language.js" "list.js" "main.js" "messages.js" "money.js" "request.js" "route.js" "session.js"
        "sizes.js" "stats.js" "tree.js" "words-en.js" "words-zh.js";
};

pub fn router() -> Router {
    let pages = Router::new().route("/", get(index)).route("/session/{*address}", get(index));
    let serve = |router: Router, &(path, content_type, content): &(&str, &'static str, &'static str)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, content_type)], content)))
    };
    FILES.iter().fold(pages, serve)
}

/// Every address gets the same HTML. Its links are relative, so that it works under a reverse proxy's prefix.
async fn index(uri: Uri) -> Html<String> {
    let depth = uri.path().matches('/').count() - 1;
    Html(include_str!("assets/index.html").replace("{root}", &"../".repeat(depth)))
}
