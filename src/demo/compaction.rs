//! The harness's answer to a full context: prune, and summarise if that is not enough.

use super::Written;
use super::reply::usage_json;
use super::session::{Role, Session};
use super::surface::{Node, block_tokens, message_tokens};
use super::text::{quote, uuid};

const PRUNE_ABOVE: usize = 8192;
const PRUNE_HEAD: usize = 4096;
const PRUNE_TAIL: usize = 1024;

impl Session {
    /// Runs before each step.
    pub fn relieve_pressure(&mut self) {
        if self.surface.measure() >= self.route.threshold() {
            (0..self.surface.nodes.len()).for_each(|position| self.prune(position));
        }
        if self.surface.measure() >= self.route.threshold() {
            self.compact();
        }
    }

    fn prune(&mut self, position: usize) {
        let Node { seq: old, tokens, result: Some(result) } = &self.surface.nodes[position] else { return };
        let length = result.text.chars().count();
        if length <= PRUNE_ABOVE {
            return;
        }
        let (head, tail) = (result.text.chars().take(PRUNE_HEAD), result.text.chars().skip(length - PRUNE_TAIL));
        let text: String = head.chain("\n[...]\n".chars()).chain(tail).collect();
        let data = format!(
            r#""shadowedRange":{{"start":{old},"end":{old}}},"shadowedSeqs":[{old}],"shadowedTokenCount":{tokens}"#
        );
        self.log.event("compaction/prune", data);
        self.log.count(Written { prunes: 1, ..Written::default() });
        let seq = self.log.event_with("tool/result", result.data(&text), replacing(&old.to_string(), *old, *old));
        let node = Node { seq, tokens: message_tokens(&text), result: Some(result.without_text()) };
        self.surface.replace(position..position + 1, node);
        self.series_broken = true;
    }

    fn compact(&mut self) {
        let id = format!(r#""compactionId":"{}""#, uuid(&mut self.rng));
        let bracket = format!(r#"{id},"turn":{}"#, self.turn);
        let start_seq = self.log.event("compaction/start", &bracket);
        self.wait_for(12_000..30_000);
        if self.role != Role::Showcase && self.chance(6) {
            self.log.event("compaction/end", format_args!(r#"{bracket},"error":"The summary call timed out.""#));
            return;
        }

        // The system prompt at position 0 always stays.
        let shadowed = 1..self.first_kept();
        let (nodes, tokens) = (&self.surface.nodes[shadowed.clone()], self.surface.tokens_of(shadowed.clone()));
        let (first, last) = (nodes[0].seq, nodes[nodes.len() - 1].seq);
        let seqs = nodes.iter().map(|node| node.seq.to_string()).collect::<Vec<_>>().join(",");
        let texts = ["<earlier-work>", self.prose(5000..11_000), "</earlier-work>"];
        let [open, summary, close] = texts.map(|text| format!(r#"{{"type":"text","text":{}}}"#, quote(text)));
        let prompt = self.surface.schema_tokens + self.surface.tokens_of(0..shadowed.end);
        let usage = usage_json(&self.surface.usage(self.route, prompt, block_tokens(texts[1])));
        let data = format!(
            r#"{id},"summary":[{summary}],"shadowedRange":{{"start":{first},"end":{last}}},"shadowedSeqs":[{seqs}],"shadowedTokenCount":{tokens},{},"usage":{usage}"#,
            self.route.names()
        );
        let summary_seq = self.log.event("compaction/summary", data);
        self.log.count(Written { compactions: 1, ..Written::default() });

        let data = format!(
            r#""content":[{open},{summary},{close}],"source":{{"kind":"compact-checkpoint",{id}}},"role":"user","id":"{}""#,
            uuid(&mut self.rng)
        );
        let envelope = replacing(&format!("{start_seq},{summary_seq},{seqs}"), first, last);
        let seq = self.log.event_with("user/message", data, envelope);
        let tokens = texts.map(block_tokens).iter().sum::<u64>() + 4;
        self.surface.replace(shadowed, Node { seq, tokens, result: None });
        self.log.event("compaction/end", bracket);
        (self.series_broken, self.briefed) = (true, false);
    }

    /// Where the recent tail starts. It never parts a result from its call.
    fn first_kept(&self) -> usize {
        let mut kept = 0;
        let position = self.surface.nodes.iter().rposition(|node| {
            kept += node.tokens;
            kept >= self.route.kept_tokens() && node.result.is_none()
        });
        position.expect("a context at its threshold is larger than the tail")
    }
}

fn replacing(sources: &str, first: u64, last: u64) -> String {
    format!(r#","sourceEventSeqs":[{sources}],"surfaceOp":{{"op":"replace","startSeq":{first},"endSeq":{last}}}"#)
}
