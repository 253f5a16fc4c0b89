//! A push server's reply: a status, some lines of headers, a blank line, and the body.
#![no_main]

use dsh_exporter::{Protocol, PushResponse, SendResult};

const HEADERS: [&str; 6] =
    ["content-type", "date", "retry-after", "grpc-status", "grpc-message", "grpc-status-details-bin"];
const NOW: i64 = 1_790_000_000_000;

fn response(mut reply: &[u8]) -> Option<PushResponse> {
    let mut next_line = || {
        let line = reply.split_off(..=reply.iter().position(|&byte| byte == b'\n')?)?;
        Some(line.trim_ascii()).filter(|line| !line.is_empty())
    };
    let status = next_line()?.try_into().ok()?;
    let mut response = PushResponse { status, headers: Default::default(), body: Vec::new() };
    while let Some(line) = next_line() {
        for name in HEADERS {
            if let Some(value) = line.strip_prefix(name.as_bytes()).and_then(|rest| rest.strip_prefix(b": ")) {
                response.headers.insert(name, value.try_into().ok()?);
            }
        }
    }
    response.body = reply.to_vec();
    Some(response)
}

libfuzzer_sys::fuzz_target!(|reply: &[u8]| {
    let Some(response) = response(reply) else { return };
    for protocol in [Protocol::RemoteWrite, Protocol::Http, Protocol::Grpc] {
        let is_accepted = matches!(response.interpret(protocol, Some(NOW..=NOW), NOW), SendResult::Accepted { .. });
        assert!(response.status.is_success() || !is_accepted, "a failure was taken for success");
    }
});
