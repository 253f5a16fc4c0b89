//! Request headers are large and repeat byte for byte, in a session and across a fleet. Each is parsed once.

use std::cell::RefCell;
use std::collections::VecDeque;

use serde::Deserialize;

use super::line::Line;
use super::payload::Payload;
use super::request_header;
use super::scalar::Time;
use crate::model::{EventKind, RequestHeader};

/// Together they bound what a thread caches. The harness's own tools take 20 KB.
const MAX_CACHED: usize = 8;
const MAX_BYTES: usize = 256 << 10;

thread_local! {
    /// By the text of their `data`, most recently used first.
    static CACHED: RefCell<VecDeque<(Box<str>, RequestHeader)>> = RefCell::default();
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope {
    seq: u64,
    time: Time,
}

/// Reads a sound `request/header` whose fields are in the harness's order. Any other line is `None`.
pub fn parse(line: &str) -> Option<Line<'static>> {
    let fields = line.strip_prefix(r#"{"type":"request/header","#)?.strip_suffix('}')?;
    let (envelope, data) = fields.split_once(r#","data":"#).filter(|_| line.len() <= MAX_BYTES)?;
    let Envelope { seq, time } = serde_json::from_str(&format!("{{{envelope}}}")).ok()?;
    let header = CACHED.with_borrow_mut(|cached| {
        let entry = match cached.iter().position(|(known, _)| **known == *data) {
            Some(index) => cached.remove(index)?,
            None => (data.into(), read_whole(data)?),
        };
        let header = entry.1.clone();
        cached.truncate(MAX_CACHED - 1);
        cached.push_front(entry);
        Some(header)
    })?;
    Some(Line { seq, time: Some(time.0), payload: Payload::Event(EventKind::RequestHeader(header)), replaces: None })
}

fn read_whole(data: &str) -> Option<RequestHeader> {
    let mut deserializer = serde_json::Deserializer::from_str(data);
    let header = request_header::read(&mut deserializer).ok()?;
    deserializer.end().ok().map(|()| header)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn contents(line: Line) -> (u64, Option<i64>, EventKind) {
        let Payload::Event(body) = line.payload else { panic!("a header is an event") };
        (line.seq, line.time, body)
    }

    fn line(seq: usize, tool: &str) -> String {
        let header = format!(r#"{{"config":{{"model":"m"}},"tools":[{{"name":"{tool}"}}]}}"#);
        format!(r#"{{"type":"request/header","seq":{seq},"time":7,"data":{{"header":{header}}}}}"#)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_cached_header_is_what_parsing_gives(tools in prop::collection::vec("[ab]{1,3}", 1..40)) {
            for (seq, tool) in tools.iter().enumerate() {
                let line = line(seq, tool);
                let parsed = serde_json::from_str(&line).unwrap();
                prop_assert_eq!(contents(parse(&line).unwrap()), contents(parsed));
            }
        }

        #[test]
        fn no_line_is_taken_that_parsing_refuses(at in 0..108usize, cut in 0..3usize, text in r#"[{}\[\]",:\\0-9 ]{0,2}"#) {
            let mut line = line(1, "a");
            parse(&line).unwrap();
            line.replace_range(at..(at + cut).min(line.len()), &text);
            if let Some(taken) = parse(&line) {
                prop_assert_eq!(contents(taken), contents(serde_json::from_str(&line).unwrap()));
            }
        }
    }
}
