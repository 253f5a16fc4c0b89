//! Compresses responses for the clients that accept it.

use std::io::{self, BufWriter, Write};

use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use flate2::Compression;
use flate2::write::GzEncoder;

/// A response with what `write` writes, compressed if the request's headers allow it.
pub fn encoded(
    headers: &HeaderMap,
    content_type: &'static str,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Response {
    let (gzip, mut body) = (accepts_gzip(headers), Vec::new());
    let written = if gzip {
        let mut compressor = BufWriter::with_capacity(64 << 10, GzEncoder::new(&mut body, Compression::fast()));
        write(&mut compressor).and_then(|()| compressor.flush()).and_then(|()| compressor.get_mut().try_finish())
    } else {
        write(&mut body)
    };
    if written.is_err() {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    let coding = gzip.then_some([(CONTENT_ENCODING, "gzip")]);
    ([(CONTENT_TYPE, content_type), (VARY, "Accept-Encoding")], coding, body).into_response()
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let mut codings =
        headers.get_all(ACCEPT_ENCODING).iter().flat_map(HeaderValue::to_str).flat_map(|list| list.split(','));
    codings.any(|coding| {
        let (name, weight) = coding.split_once(';').unwrap_or((coding, ""));
        let is_refused = weight.split_once('=').is_some_and(|(_, weight)| weight.trim().parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}
