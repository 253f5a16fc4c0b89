//! A model call: failed attempts, retries, and the streamed reply.

use std::fmt::Write;

use super::session::Session;
use super::surface::block_tokens;
use super::text::{pick, quote, uuid};
use super::tools::Call;
use super::written::Written;

const MAX_RETRIES: u32 = 5;
const RATE_LIMIT: &str = r#"{"message":"Too many requests.","code":"RATE_LIMIT","status":429}"#;
const SERVER: &str = r#"{"message":"The service is busy.","code":"SERVER","status":503}"#;
const TRANSPORT: &str = r#"{"message":"The connection was lost.","code":"TRANSPORT"}"#;

/// A content block, and the text that streams for it.
struct Block<'a> {
    kind: &'static str,
    text: &'a str,
    json: String,
    tokens: u64,
    /// The JSON members that lead up to the list of deltas in the stream, ending with the name of that list.
    deltas_key: String,
}

impl Block<'_> {
    fn of_text<'a>(kind: &'static str, text: &'a str) -> Block<'a> {
        let json = format!(r#"{{"type":"{kind}","text":{}}}"#, quote(text));
        Block { kind, text, json, tokens: block_tokens(text), deltas_key: r#""texts""#.into() }
    }

    fn of_call(Call { id, tool, arguments }: &Call) -> Block<'_> {
        let names = format!(r#""id":"{id}","name":"{}""#, tool.name);
        let json = format!(r#"{{"type":"tool-call",{names},"arguments":{}}}"#, quote(arguments));
        let tokens = block_tokens(tool.name) + block_tokens(arguments) - 4;
        Block { kind: "tool-call", text: arguments, json, tokens, deltas_key: names + r#","args""# }
    }
}

pub fn usage_json(&Written { input, output, cache_read, cache_write, .. }: &Written) -> String {
    let total = input + output + cache_read + cache_write;
    format!(
        r#"{{"inputTokens":{input},"outputTokens":{output},"cacheReadTokens":{cache_read},"cacheWriteTokens":{cache_write},"totalTokens":{total}}}"#
    )
}

/// Logs the attempts that fail before a reply. The error is the last failure, when the retries run out.
pub fn log_failed_attempts(session: &mut Session) -> Result<(), &'static str> {
    let at = session.position();
    let provider = session.route.provider;
    let id = uuid(&mut session.rng);
    let mut retry = 0;
    // Failures come in runs, as they do in an outage.
    while session.chance(if retry == 0 { 2 } else { 50 }) {
        let failure = pick(&mut session.rng, &[RATE_LIMIT, RATE_LIMIT, SERVER, TRANSPORT]);
        session.wait_for(150..1500);
        let mut stream = String::new();
        let mut usage = Written::default();
        // Only a call that broke off midway is billed.
        if failure == TRANSPORT {
            let partial = Block::of_text("reasoning", session.prose(40..300));
            usage = session.surface.usage(session.route, session.surface.nodes.len(), partial.tokens);
            stream = stream_blocks(session, &[partial], &usage);
        }
        stream += &chunk(session, &format!(r#""type":"finish","reason":{{"kind":"error","failure":{failure}}}"#));
        session.log.event("assistant/attempt", format_args!(r#"{at},"stream":[{stream}]"#));
        session.log.count(usage);
        if retry == MAX_RETRIES {
            return Err(failure);
        }
        retry += 1;
        let delay = (250 << retry) + session.rng.i64(0..100);
        let data = format!(
            r#""retryId":"{id}",{at},"provider":"{provider}","mode":"normal","policyKey":"default","retry":{retry},"maxRetries":{MAX_RETRIES},"delayMs":{delay},"failure":{failure}"#
        );
        session.log.event("llm/retry", data);
        session.wait(delay);
        session.log.event("llm/retry-started", format_args!(r#""retryId":"{id}",{at},"retry":{retry}"#));
    }
    Ok(())
}

/// Logs a reply that makes these calls, or closes the turn if there are none.
pub fn log_reply(session: &mut Session, calls: &[Call]) {
    // Now and then a provider does not find its cache, or finds only an older prefix.
    match session.rng.u32(0..200) {
        0 => session.surface.lose_cache(),
        1 => session.surface.keep_cache_up_to(session.surface.nodes.len() / 2),
        _ => {}
    }
    let thinking = if session.chance(10) { 1000..4000 } else { 80..700 };
    let mut blocks = vec![Block::of_text("reasoning", session.prose(thinking))];
    if calls.is_empty() {
        blocks.push(Block::of_text("text", session.prose(300..1800)));
    }
    blocks.extend(calls.iter().map(Block::of_call));
    let tokens = blocks.iter().map(|block| block.tokens).sum::<u64>() + 4;
    let usage = session.surface.usage(session.route, session.surface.nodes.len(), tokens);
    let finish = if calls.is_empty() { "stop" } else { "tool-calls" };
    let stream = stream_blocks(session, &blocks, &usage)
        + &chunk(session, &format!(r#""type":"finish","reason":{{"kind":"{finish}"}}"#));

    let content = blocks.iter().map(|block| &*block.json).collect::<Vec<_>>().join(",");
    let at = session.position();
    let route = session.route.json_members();
    let id = uuid(&mut session.rng);
    let counts = usage_json(&usage);
    let data = format_args!(
        r#"{at},"message":{{"role":"assistant","content":[{content}],"source":{{"kind":"model",{route}}},"id":"{id}"}},"usage":{counts},"stream":[{stream}]"#
    );
    session.append("assistant/message", data, tokens);
    session.log.count(Written { requests: 1, ..usage });
    session.surface.record_usage(&usage);
}

/// Lets the time of a response pass, and returns its chunks up to the finish, each followed by a comma.
fn stream_blocks(session: &mut Session, blocks: &[Block], usage: &Written) -> String {
    // The first token waits for the part of the prompt that was not cached.
    session.wait((usage.input + usage.cache_write) as i64 / 40 + usage.cache_read as i64 / 1500);
    session.wait_for(250..1100);
    let mut stream = String::new();
    for (index, Block { kind, text, json, tokens, deltas_key }) in blocks.iter().enumerate() {
        let start = chunk(session, &format!(r#""type":"block-start","index":{index},"blockType":"{kind}""#));
        // A provider sends many more deltas. Two keep the logs of a long past small.
        let (first, rest) = text.split_at(text.floor_char_boundary(12));
        let first = quote(first);
        let rest = quote(rest);
        let time0 = session.log.clock;
        session.wait((tokens * session.route.ms_per_token) as i64);
        let gap = session.log.clock - time0;
        let end = chunk(session, &format!(r#""type":"block-end","index":{index},"block":{json}"#));
        write!(
            stream,
            r#"{start},{{"type":"{kind}-chunks","time0":{time0},"index":{index},"dt":[{gap}],{deltas_key}:[{first},{rest}]}},{end},"#
        )
        .expect("a string accepts every write");
    }
    stream + &chunk(session, &format!(r#""type":"usage","usage":{}"#, usage_json(usage))) + ","
}

fn chunk(session: &Session, members: &str) -> String {
    format!(r#"{{"type":"chunk","time":{},"chunk":{{{members}}}}}"#, session.log.clock)
}
