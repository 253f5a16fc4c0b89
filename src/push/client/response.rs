//! Interprets a server's response by the rules of each protocol.

use std::io::Read;
use std::ops::RangeInclusive;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use flate2::read::GzDecoder;
use hyper::StatusCode;
use hyper::header::HeaderMap;
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use prost::Message;

use super::endpoint::Protocol;
use super::result::{Rejection, SendResult};
use crate::model::Millis;

pub const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// Prometheus and Mimir reject a sample that is 10 minutes ahead. The last minute allows for a slow response.
const MAX_AHEAD: Millis = 9 * 60_000;

/// Prometheus rejects a sample that is an hour behind its newest one. The last minute allows for other senders' clocks.
const MAX_AGE: Millis = 59 * 60_000;

pub struct Response {
    pub status: StatusCode,
    /// The headers and the trailers.
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    /// `times` are those of the first and the last sample in the request.
    pub fn interpret(&self, protocol: Protocol, times: Option<RangeInclusive<Millis>>, now: Millis) -> SendResult {
        let server_now = self.header("date").and_then(parse_http_date).unwrap_or(now);
        let data_fault = data_fault(times, server_now);
        if !self.status.is_success() {
            return self.http_failure(protocol, data_fault, server_now);
        }
        match protocol {
            Protocol::RemoteWrite => SendResult::Accepted { rejected: 0, message: String::new() },
            Protocol::Http => otlp_success(&self.body),
            Protocol::Grpc => self.grpc_result(data_fault),
        }
    }

    fn http_failure(&self, protocol: Protocol, data_fault: Rejection, server_now: Millis) -> SendResult {
        let code = self.status.as_u16();
        let message = self.http_message();
        let is_retryable = match protocol {
            Protocol::RemoteWrite => matches!(code, 429 | 500..),
            Protocol::Http | Protocol::Grpc => matches!(code, 429 | 502..=504),
        };
        if is_retryable {
            let after = self.header("retry-after").and_then(|value| parse_retry_after(value, server_now));
            return SendResult::Retryable { message, after, is_server_error: code == 500 };
        }
        let cause = match code {
            413 => Rejection::TooLarge,
            400 | 409 | 422 => data_fault,
            _ => Rejection::NotAdmitted,
        };
        SendResult::Permanent { message, cause }
    }

    fn http_message(&self) -> String {
        let is_protobuf = self.header("content-type") == Some("application/x-protobuf");
        let text = match Status::decode(&self.body[..]) {
            Ok(status) if is_protobuf => status.message,
            _ => String::from_utf8_lossy(&self.body).into_owned(),
        };
        if self.status.canonical_reason() == Some(text.trim()) {
            format!("HTTP {}", self.status)
        } else {
            format!("HTTP {} {text}", self.status)
        }
    }

    fn grpc_result(&self, data_fault: Rejection) -> SendResult {
        const OK: u8 = 0;
        const INVALID_ARGUMENT: u8 = 3;
        const RESOURCE_EXHAUSTED: u8 = 8;
        // CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS.
        const RETRYABLE: [u8; 6] = [1, 4, 10, 11, 14, 15];

        let Some(code) = self.header("grpc-status").and_then(|code| code.parse().ok()) else {
            return SendResult::retryable("the answer has no gRPC status".into());
        };
        if code == OK {
            return otlp_success(&grpc_message(&self.body));
        }
        let text = percent_decode_str(self.header("grpc-message").unwrap_or_default()).decode_utf8_lossy();
        let message = format!("gRPC status {code} {text}");
        let after = self.header("grpc-status-details-bin").and_then(parse_retry_info);
        if RETRYABLE.contains(&code) || (code == RESOURCE_EXHAUSTED && after.is_some()) {
            return SendResult::Retryable { message, after, is_server_error: false };
        }
        let cause = match code {
            RESOURCE_EXHAUSTED => Rejection::TooLarge,
            INVALID_ARGUMENT => data_fault,
            _ => Rejection::NotAdmitted,
        };
        SendResult::Permanent { message, cause }
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// The likely cause if the server rejects samples with these times.
fn data_fault(times: Option<RangeInclusive<Millis>>, server_now: Millis) -> Rejection {
    match times {
        Some(times) if times.end().saturating_sub(server_now) > MAX_AHEAD => Rejection::InTheFuture,
        Some(times) if server_now.saturating_sub(*times.start()) > MAX_AGE => Rejection::TooOld,
        _ => Rejection::Invalid,
    }
}

fn otlp_success(body: &[u8]) -> SendResult {
    let partial = ExportResponse::decode(body).unwrap_or_default().partial_success.unwrap_or_default();
    SendResult::Accepted { rejected: partial.rejected.clamp(0, u32::MAX.into()) as u32, message: partial.message }
}

/// The message in a gRPC frame, which starts with a compression flag and a length of four bytes.
fn grpc_message(frame: &[u8]) -> Vec<u8> {
    match frame {
        [0, _, _, _, _, message @ ..] => message.into(),
        [1, _, _, _, _, compressed @ ..] => {
            let mut message = Vec::new();
            let mut decoder = GzDecoder::new(compressed).take(MAX_RESPONSE_BYTES as u64);
            decoder.read_to_end(&mut message).map(|_| message).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn parse_http_date(value: &str) -> Option<Millis> {
    Some(DateTimeParser::new().parse_timestamp(value).ok()?.as_millisecond())
}

/// The header holds either seconds or a date.
fn parse_retry_after(value: &str, server_now: Millis) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let pause = parse_http_date(value)?.saturating_sub(server_now);
    Some(Duration::from_millis(pause.max(0) as u64))
}

fn parse_retry_info(details: &str) -> Option<Duration> {
    let bytes = STANDARD_NO_PAD.decode(details.trim_end_matches('=')).ok()?;
    let status = Status::decode(&bytes[..]).ok()?;
    let detail = status.details.iter().find(|detail| detail.type_url.ends_with("google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&detail.value[..]).ok()?.delay.unwrap_or_default();
    Some(Duration::from_secs(delay.seconds).saturating_add(Duration::from_nanos(delay.nanos.into())))
}

/// The export responses of all three signals have this shape.
#[derive(Message)]
struct ExportResponse {
    #[prost(message, optional, tag = 1)]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = 1)]
    rejected: i64,
    #[prost(string, tag = 2)]
    message: String,
}

/// `google.rpc.Status`
#[derive(Message)]
struct Status {
    #[prost(string, tag = 2)]
    message: String,
    #[prost(message, repeated, tag = 3)]
    details: Vec<Detail>,
}

/// `google.protobuf.Any`
#[derive(Message)]
struct Detail {
    #[prost(string, tag = 1)]
    type_url: String,
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
}

/// `google.rpc.RetryInfo`
#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = 1)]
    delay: Option<Delay>,
}

/// `google.protobuf.Duration`
#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = 1)]
    seconds: u64,
    #[prost(uint32, tag = 2)]
    nanos: u32,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NOW: Millis = 1_789_344_000_000;
    const NOW_AS_DATE: &str = "Mon, 14 Sep 2026 00:00:00 GMT";
    const MINUTE: Millis = 60_000;

    fn response(status: u16, headers: &[(&str, &str)], body: &[u8]) -> Response {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Response { status: StatusCode::from_u16(status).unwrap(), headers, body: body.into() }
    }

    fn result(protocol: Protocol, status: u16, headers: &[(&str, &str)], body: &[u8]) -> SendResult {
        response(status, headers, body).interpret(protocol, Some(NOW..=NOW), NOW)
    }

    fn is_retried(result: SendResult) -> bool {
        matches!(result, SendResult::Retryable { .. })
    }

    fn cause(result: SendResult) -> Rejection {
        let SendResult::Permanent { cause, .. } = result else { panic!("{result:?}") };
        cause
    }

    fn without_message(mut result: SendResult) -> SendResult {
        if let SendResult::Retryable { message, .. } | SendResult::Permanent { message, .. } = &mut result {
            message.clear();
        }
        result
    }

    fn retry_info(seconds: u64, nanos: u32) -> String {
        let value = RetryInfo { delay: Some(Delay { seconds, nanos }) }.encode_to_vec();
        let details = vec![Detail { type_url: "type.googleapis.com/google.rpc.RetryInfo".into(), value }];
        STANDARD_NO_PAD.encode(Status { message: String::new(), details }.encode_to_vec())
    }

    #[test]
    fn each_protocol_retries_its_own_codes() {
        let retried =
            |protocol| (300..600).filter(|code| is_retried(result(protocol, *code, &[], b""))).collect::<Vec<_>>();
        assert_eq!(retried(Protocol::Http), [429, 502, 503, 504]);
        assert_eq!(retried(Protocol::RemoteWrite), [429].into_iter().chain(500..600).collect::<Vec<_>>());
        let grpc = |code: &u8| is_retried(result(Protocol::Grpc, 200, &[("grpc-status", &code.to_string())], b""));
        assert_eq!((0..17).filter(grpc).collect::<Vec<_>>(), [1, 4, 10, 11, 14, 15]);
    }

    #[test]
    fn only_a_500_is_a_server_error() {
        let is_server_error = |code: &u16| {
            let result = result(Protocol::RemoteWrite, *code, &[], b"too old sample");
            matches!(result, SendResult::Retryable { is_server_error: true, .. })
        };
        assert_eq!((200..600).filter(is_server_error).collect::<Vec<_>>(), [500]);
    }

    #[test]
    fn a_server_can_name_its_pause() {
        let pause = |protocol, status, headers: &[(&str, &str)]| match result(protocol, status, headers, b"") {
            SendResult::Retryable { after, .. } => after.map(|pause| pause.as_secs()),
            other => panic!("{other:?}"),
        };
        assert_eq!(pause(Protocol::Http, 429, &[("retry-after", "7")]), Some(7));
        let until = ("retry-after", "Mon, 14 Sep 2026 00:02:00 GMT");
        assert_eq!(pause(Protocol::Http, 503, &[until]), Some(120));
        assert_eq!(pause(Protocol::Http, 503, &[until, ("date", "Mon, 14 Sep 2026 00:01:30 GMT")]), Some(30));
        let exhausted = [("grpc-status", "8"), ("grpc-status-details-bin", &retry_info(9, 0))];
        assert_eq!(pause(Protocol::Grpc, 200, &exhausted), Some(9));
    }

    #[test]
    fn a_request_is_too_large_by_its_status_alone() {
        assert_eq!(cause(result(Protocol::Http, 413, &[], b"")), Rejection::TooLarge);
        assert_eq!(cause(result(Protocol::Grpc, 200, &[("grpc-status", "8")], b"")), Rejection::TooLarge);
    }

    #[test]
    fn rejected_data_is_judged_by_its_times_on_the_servers_clock() {
        let minutes = |first: Millis, last: Millis| Some(NOW + first * MINUTE..=NOW + last * MINUTE);
        let cases = [
            (None, Rejection::Invalid),
            (minutes(-50, 5), Rejection::Invalid),
            (minutes(-60, 0), Rejection::TooOld),
            (minutes(0, 10), Rejection::InTheFuture),
            (minutes(-600, 600), Rejection::InTheFuture),
        ];
        let rejections =
            [(Protocol::RemoteWrite, 400), (Protocol::RemoteWrite, 409), (Protocol::Http, 422), (Protocol::Grpc, 200)];
        for (times, expected) in cases {
            for (protocol, status) in rejections {
                for (date, now) in [(NOW_AS_DATE, 0), ("no date", NOW)] {
                    let response = response(status, &[("date", date), ("grpc-status", "3")], b"");
                    assert_eq!(cause(response.interpret(protocol, times.clone(), now)), expected, "{times:?} {status}");
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_partial_success_is_read_on_every_transport(rejected: i64, message: String) {
            let partial_success = Some(PartialSuccess { rejected, message: message.clone() });
            let body = ExportResponse { partial_success }.encode_to_vec();
            let expected = SendResult::Accepted { rejected: u32::try_from(rejected.max(0)).unwrap_or(u32::MAX), message };
            prop_assert_eq!(&result(Protocol::Http, 200, &[], &body), &expected);

            let mut compressed = Vec::new();
            flate2::read::GzEncoder::new(&body[..], Default::default()).read_to_end(&mut compressed).unwrap();
            for (flag, payload) in [(0, body), (1, compressed)] {
                let frame = [&[flag][..], &(payload.len() as u32).to_be_bytes(), &payload].concat();
                prop_assert_eq!(&result(Protocol::Grpc, 200, &[("grpc-status", "0")], &frame), &expected);
            }
        }

        #[test]
        fn no_wording_changes_the_outcome_of_a_failure(
            protocol in select(&[Protocol::RemoteWrite, Protocol::Http, Protocol::Grpc][..]),
            status in select(&[200, 302, 400, 401, 409, 413, 422, 429, 500, 503][..]),
            grpc_status in 1..17u8,
            text in "(future|too old sample|out of bounds|out of order|larger than max|[ -~]){1,4}",
        ) {
            let code = grpc_status.to_string();
            let silent = result(protocol, status, &[("grpc-status", &code)], b"");
            let body = if status == 200 { "" } else { &text };
            let worded = result(protocol, status, &[("grpc-status", &code), ("grpc-message", &text)], body.as_bytes());
            prop_assert_eq!(without_message(worded), without_message(silent));
        }

        #[test]
        fn a_malformed_response_is_accepted_only_if_its_status_says_so(
            protocol in select(&[Protocol::RemoteWrite, Protocol::Http, Protocol::Grpc][..]),
            status in prop_oneof![Just(200u16), 100..1000u16],
            grpc_status in "0|8|-?[0-9]{0,4}",
            dates in ["[0-9]{1,25}|Fri, 31 Dec [0-9]{4} 23:59:59 GMT|[ -~]*"; 2],
            details in prop_oneof!["[A-Za-z0-9+/=]*", any::<(u64, u32)>().prop_map(|(s, n)| retry_info(s, n))],
            frame_flag in 0..3u8,
            bytes: Vec<u8>,
            (first, last, now) in any::<(Millis, Millis, Millis)>(),
        ) {
            let headers = [
                ("content-type", "application/x-protobuf"),
                ("grpc-status", &grpc_status),
                ("grpc-status-details-bin", &details),
                ("date", &dates[0]),
                ("retry-after", &dates[1]),
            ];
            let body = [&[frame_flag][..], &bytes].concat();
            let result = response(status, &headers, &body).interpret(protocol, Some(first..=last), now);
            let is_ok = (200..300).contains(&status) && (protocol != Protocol::Grpc || grpc_status.parse() == Ok(0u8));
            prop_assert_eq!(matches!(result, SendResult::Accepted { .. }), is_ok);
        }
    }
}
