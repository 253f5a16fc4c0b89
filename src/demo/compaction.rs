//! Shrinks a full context as the harness does: it prunes tool results, and summarises if that is not enough.

use super::reply::usage_json;
use super::session::{Role, Session};
use super::surface::{Node, block_tokens, message_tokens};
use super::text::{quote, uuid};
use super::written::Written;

const PRUNE_ABOVE: usize = 8192;
const PRUNE_HEAD: usize = 4096;
const PRUNE_TAIL: usize = 1024;

/// Prunes and compacts if the context has reached the threshold. The harness checks this before each step.
pub fn compact_if_full(session: &mut Session) {
    if session.surface.measure() >= session.route.threshold() {
        (0..session.surface.nodes.len()).for_each(|position| prune(session, position));
    }
    if session.surface.measure() >= session.route.threshold() {
        compact(session);
    }
}

fn prune(session: &mut Session, position: usize) {
    let Node { seq: old, tokens, result: Some(result) } = &session.surface.nodes[position] else { return };
    let length = result.text.chars().count();
    if length <= PRUNE_ABOVE {
        return;
    }
    let head = result.text.chars().take(PRUNE_HEAD);
    let tail = result.text.chars().skip(length - PRUNE_TAIL);
    let text: String = head.chain("\n[...]\n".chars()).chain(tail).collect();
    let data = format!(
        r#""shadowedRange":{{"start":{old},"end":{old}}},"shadowedSeqs":[{old}],"shadowedTokenCount":{tokens}"#
    );
    session.log.event("compaction/prune", data);
    session.log.count(Written { prunes: 1, ..Written::default() });
    let seq = session.log.event_with("tool/result", result.data(&text), replacing(&old.to_string(), *old, *old));
    let node = Node { seq, tokens: message_tokens(&text), result: Some(result.without_text()) };
    session.surface.replace(position..position + 1, node);
    session.replaced_since_header = true;
}

fn compact(session: &mut Session) {
    let id = format!(r#""compactionId":"{}""#, uuid(&mut session.rng));
    let id_and_turn = format!(r#"{id},"turn":{}"#, session.turn);
    let start_seq = session.log.event("compaction/start", &id_and_turn);
    session.wait_for(12_000..30_000);
    if session.role != Role::Showcase && session.chance(6) {
        session.log.event("compaction/end", format_args!(r#"{id_and_turn},"error":"The summary call timed out.""#));
        return;
    }

    // The system prompt at position 0 always stays.
    let shadowed = 1..first_kept(session);
    let nodes = &session.surface.nodes[shadowed.clone()];
    let tokens = session.surface.tokens_of(shadowed.clone());
    let first = nodes[0].seq;
    let last = nodes[nodes.len() - 1].seq;
    let seqs = nodes.iter().map(|node| node.seq.to_string()).collect::<Vec<_>>().join(",");
    let texts = ["<earlier-work>", session.prose(5000..11_000), "</earlier-work>"];
    let [open, summary, close] = texts.map(|text| format!(r#"{{"type":"text","text":{}}}"#, quote(text)));
    let usage = usage_json(&session.surface.usage(session.route, shadowed.end, block_tokens(texts[1])));
    let data = format!(
        r#"{id},"summary":[{summary}],"shadowedRange":{{"start":{first},"end":{last}}},"shadowedSeqs":[{seqs}],"shadowedTokenCount":{tokens},{},"usage":{usage}"#,
        session.route.json_members()
    );
    let summary_seq = session.log.event("compaction/summary", data);
    session.log.count(Written { compactions: 1, ..Written::default() });

    let data = format!(
        r#""content":[{open},{summary},{close}],"source":{{"kind":"compact-checkpoint",{id}}},"role":"user","id":"{}""#,
        uuid(&mut session.rng)
    );
    let envelope = replacing(&format!("{start_seq},{summary_seq},{seqs}"), first, last);
    let seq = session.log.event_with("user/message", data, envelope);
    let tokens = texts.map(block_tokens).iter().sum::<u64>() + 4;
    session.surface.replace(shadowed, Node { seq, tokens, result: None });
    session.log.event("compaction/end", id_and_turn);
    session.replaced_since_header = true;
    session.has_instructions = false;
}

/// The position of the first message that a compaction keeps. A result is never separated from its call.
fn first_kept(session: &Session) -> usize {
    let mut kept = 0;
    let position = session.surface.nodes.iter().rposition(|node| {
        kept += node.tokens;
        kept >= session.route.kept_tokens() && node.result.is_none()
    });
    position.expect("a context at its threshold is larger than the tail")
}

/// The envelope members of an event that replaces the messages from seq `first` to `last`.
fn replacing(sources: &str, first: u64, last: u64) -> String {
    format!(r#","sourceEventSeqs":[{sources}],"surfaceOp":{{"op":"replace","startSeq":{first},"endSeq":{last}}}"#)
}
