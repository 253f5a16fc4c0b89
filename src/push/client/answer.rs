//! What a server's response means, by the rules of each protocol.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper::StatusCode;
use hyper::header::HeaderMap;
use percent_encoding::percent_decode_str;
use prost::Message;

use super::Protocol;

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// But for so many items. A message without any is a warning.
    Accepted { rejected: u32, message: String },
    /// The same request is to be sent again.
    Later { message: String, after: Option<Duration> },
    /// The same request must not be sent again.
    Refused { message: String, why: Refusal },
}

/// Why a request was refused, as far as the server says.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    TooOld,
    InTheFuture,
    /// A sample is at or before one that its series has.
    OutOfOrder,
    TooLarge,
    /// Something else in the data. Some servers keep the rest.
    Invalid,
    /// The server did not look at the data, as with a wrong password or path.
    TurnedAway,
}

impl Refusal {
    /// What to change, to follow the server's own message.
    pub fn advice(self) -> &'static str {
        match self {
            Self::TooOld | Self::OutOfOrder => {
                ". To take old samples, Prometheus needs storage.tsdb.out_of_order_time_window in its configuration, \
                 Mimir the limit out_of_order_time_window, and Thanos --tsdb.out-of-order.time-window"
            }
            Self::InTheFuture => ". Check the clocks of this host and the server",
            Self::TurnedAway => ". Check the credentials, the URL, and that the server takes this signal",
            Self::TooLarge | Self::Invalid => "",
        }
    }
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

#[derive(Message)]
struct Detail {
    #[prost(string, tag = 1)]
    type_url: String,
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = 1)]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = 1)]
    seconds: u64,
    #[prost(uint32, tag = 2)]
    nanos: u32,
}

impl Answer {
    /// `headers` include the trailers.
    pub(super) fn of(protocol: Protocol, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        if protocol == Protocol::Grpc && status.is_success() {
            return Self::of_grpc(header, body);
        }
        if status.is_success() {
            return Self::accepted(if protocol == Protocol::Http { body } else { &[] });
        }

        let structured = Status::decode(body).ok().filter(|_| header("content-type") == Some("application/x-protobuf"));
        let text = structured.map_or_else(|| String::from_utf8_lossy(body).into_owned(), |status| status.message);
        let repeats_status = status.canonical_reason().is_some_and(|reason| text.trim() == reason);
        let message = if repeats_status { format!("HTTP {status}") } else { format!("HTTP {status} {text}") };
        match (status.as_u16(), about_time(&text)) {
            (400 | 409, Some(why)) => Self::Refused { message, why },
            // Prometheus 2 says this with 500, and would say it for ever.
            (500, Some(why)) if text.contains("too old sample") => Self::Refused { message, why },
            (code @ (429 | 500..), _) if protocol == Protocol::RemoteWrite || matches!(code, 429 | 502..=504) => {
                Self::Later { message, after: header("retry-after").and_then(retry_after) }
            }
            (413, _) => Self::Refused { message, why: Refusal::TooLarge },
            (400 | 409 | 422, _) => Self::Refused { message, why: Refusal::Invalid },
            _ => Self::Refused { message, why: Refusal::TurnedAway },
        }
    }

    fn of_grpc<'a>(header: impl Fn(&str) -> Option<&'a str>, body: &[u8]) -> Self {
        const OK: u8 = 0;
        const INVALID_ARGUMENT: u8 = 3;
        const RESOURCE_EXHAUSTED: u8 = 8;
        // CANCELLED, DEADLINE_EXCEEDED, ABORTED, OUT_OF_RANGE, UNAVAILABLE and DATA_LOSS.
        const PASSING: [u8; 6] = [1, 4, 10, 11, 14, 15];

        let Some(code) = header("grpc-status").and_then(|code| code.parse().ok()) else {
            return Self::Later { message: "the answer has no gRPC status".into(), after: None };
        };
        let text = percent_decode_str(header("grpc-message").unwrap_or_default()).decode_utf8_lossy();
        let (message, after) =
            (format!("gRPC status {code} {text}"), header("grpc-status-details-bin").and_then(retry_info));
        match code {
            OK => Self::accepted(&unframed(body)),
            _ if PASSING.contains(&code) || code == RESOURCE_EXHAUSTED && after.is_some() => {
                Self::Later { message, after }
            }
            RESOURCE_EXHAUSTED if text.contains("larger than max") => Self::Refused { message, why: Refusal::TooLarge },
            INVALID_ARGUMENT => Self::Refused { message, why: about_time(&text).unwrap_or(Refusal::Invalid) },
            _ => Self::Refused { message, why: Refusal::TurnedAway },
        }
    }

    fn accepted(body: &[u8]) -> Self {
        let partial = ExportResponse::decode(body).unwrap_or_default().partial_success.unwrap_or_default();
        Self::Accepted { rejected: partial.rejected.clamp(0, u32::MAX.into()) as u32, message: partial.message }
    }
}

/// A gRPC message, which a server compresses if the request was.
fn unframed(body: &[u8]) -> Vec<u8> {
    use std::io::Read;
    match body {
        [1, _, _, _, _, compressed @ ..] => {
            let mut message = Vec::new();
            let mut decoder = flate2::read::GzDecoder::new(compressed).take(super::MAX_RESPONSE_BYTES as u64);
            decoder.read_to_end(&mut message).map(|_| message).unwrap_or_default()
        }
        _ => body.get(5..).unwrap_or_default().into(),
    }
}

/// In the words of Prometheus, Mimir and Thanos.
fn about_time(text: &str) -> Option<Refusal> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    if says(&["future"]) {
        return Some(Refusal::InTheFuture);
    }
    if says(&["too old", "too-old", "out of bounds"]) {
        return Some(Refusal::TooOld);
    }
    says(&["out of order", "out-of-order", "duplicate sample"]).then_some(Refusal::OutOfOrder)
}

fn retry_after(value: &str) -> Option<Duration> {
    value.parse().ok().map(Duration::from_secs).or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(Duration::from_millis((time.as_millisecond() - crate::now()).max(0) as u64))
    })
}

fn retry_info(details: &str) -> Option<Duration> {
    let status = Status::decode(&STANDARD_NO_PAD.decode(details.trim_end_matches('=')).ok()?[..]).ok()?;
    let detail = status.details.iter().find(|detail| detail.type_url.ends_with("google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&detail.value[..]).ok()?.delay.unwrap_or_default();
    Some(Duration::from_secs(delay.seconds).saturating_add(Duration::from_nanos(delay.nanos.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(protocol: Protocol, status: u16, headers: &[(&'static str, &str)], body: &[u8]) -> Answer {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Answer::of(protocol, StatusCode::from_u16(status).unwrap(), &headers, body)
    }

    fn is_retried(answer: Answer) -> bool {
        matches!(answer, Answer::Later { .. })
    }

    #[test]
    fn each_protocol_retries_its_own_codes() {
        let retried =
            |protocol| (300..600).filter(|code| is_retried(answer(protocol, *code, &[], b""))).collect::<Vec<_>>();
        assert_eq!(retried(Protocol::Http), [429, 502, 503, 504]);
        assert_eq!(retried(Protocol::RemoteWrite), [429].into_iter().chain(500..600).collect::<Vec<_>>());
        let grpc = |code: &u8| is_retried(answer(Protocol::Grpc, 200, &[("grpc-status", &code.to_string())], b""));
        assert_eq!((0..17).filter(grpc).collect::<Vec<_>>(), [1, 4, 10, 11, 14, 15]);
    }

    #[test]
    fn a_server_can_name_its_pause() {
        let pause = |answer| match answer {
            Answer::Later { after, .. } => after.map(|pause| pause.as_secs()),
            other => panic!("{other:?}"),
        };
        assert_eq!(pause(answer(Protocol::Http, 429, &[("retry-after", "7")], b"")), Some(7));
        assert!(
            pause(answer(Protocol::Http, 503, &[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")], b"")) > Some(9999)
        );

        let value = RetryInfo { delay: Some(Delay { seconds: 9, nanos: 0 }) }.encode_to_vec();
        let details = vec![Detail { type_url: "type.googleapis.com/google.rpc.RetryInfo".into(), value }];
        let details = STANDARD_NO_PAD.encode(Status { message: String::new(), details }.encode_to_vec());
        let headers = [("grpc-status", "8"), ("grpc-status-details-bin", &details)];
        assert_eq!(pause(answer(Protocol::Grpc, 200, &headers, b"")), Some(9));
    }

    #[test]
    fn a_partial_success_is_read_on_both_transports() {
        let body = b"\x0a\x06\x08\x03\x12\x02no";
        let expected = Answer::Accepted { rejected: 3, message: "no".into() };
        assert_eq!(answer(Protocol::Http, 200, &[], body), expected);
        assert_eq!(
            answer(Protocol::Grpc, 200, &[("grpc-status", "0")], &[b"\0\0\0\0\x08", &body[..]].concat()),
            expected
        );
    }

    #[test]
    fn a_sample_from_the_future_is_not_too_old() {
        assert_eq!(about_time("out of bounds"), Some(Refusal::TooOld));
        assert_eq!(about_time("out of bounds: timestamp is too far in the future"), Some(Refusal::InTheFuture));
    }

    #[test]
    fn old_samples_are_told_by_each_servers_status_and_no_other_fault_is_taken_for_them() {
        for status in [400, 409, 500] {
            let answer = answer(Protocol::RemoteWrite, status, &[], b"too old sample");
            assert!(matches!(answer, Answer::Refused { why: Refusal::TooOld, .. }), "{status}");
        }
        assert!(is_retried(answer(Protocol::RemoteWrite, 500, &[], b"Index 5 out of bounds for length 5")));
    }
}
