//! The ordered messages that the model sees, with their sums kept as they change.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{Category, Composition, Rent};
use crate::agent::dsh::{Name, SurfaceOp};

/// Beyond this many tools and producers in one session, the rest pay rent as `other`.
const MAX_PAYERS: usize = 1024;

/// The producer under which superseded system prompts pay rent.
pub const STALE_PROMPT: &str = "system-prompt";

/// A replacement that names a message which is not on the surface.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it replaces messages {start} to {end}, which are not in the context")]
pub struct BrokenSurface {
    start: u64,
    end: u64,
}

/// A message on the surface.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Visible<'a> {
    pub seq: u64,
    pub category: Category,
    /// The tool or producer; empty for the other categories.
    pub source: &'a str,
    pub tokens: u64,
}

#[derive(Debug, Clone, Copy)]
struct Node {
    seq: u64,
    tokens: u32,
    payer: u32,
}

#[derive(Debug, Default)]
pub struct Surface {
    /// By position: the seq of the append that opened the place. A replacement takes over its first message's.
    nodes: BTreeMap<u64, Node>,
    positions_of_replacements: HashMap<u64, u64>,
    /// The tokens of each non-empty system message, by position. The last is the prompt; the others are stale.
    prompts: BTreeMap<u64, u64>,
    payers: Vec<Rent>,
    payer_ids: HashMap<(Category, Name), u32>,
    sums: Composition,
}

impl Surface {
    /// Puts a message on the surface and returns the tokens of those that it replaces.
    pub fn place(&mut self, message: Visible, op: SurfaceOp) -> Result<u64, BrokenSurface> {
        let (position, removed) = match op {
            SurfaceOp::Append => (message.seq, 0),
            SurfaceOp::Replace { start, end } => {
                let range = self.position(start).zip(self.position(end)).filter(|(first, last)| first <= last);
                let (first, last) = range.ok_or(BrokenSurface { start, end })?;
                self.positions_of_replacements.insert(message.seq, first);
                (first, self.remove(first, last))
            }
        };
        let Visible { seq, category, tokens, .. } = message;
        let payer = self.payer(category, message.source);
        self.payers[payer as usize].tokens += tokens;
        self.sums[category] += tokens;
        if category == Category::System && tokens > 0 {
            self.prompts.insert(position, tokens);
        }
        // The limit on a line keeps a message's tokens far below 32 bits.
        self.nodes.insert(position, Node { seq, tokens: tokens as u32, payer });
        Ok(removed)
    }

    fn remove(&mut self, first: u64, last: u64) -> u64 {
        let mut removed = 0;
        for (position, node) in self.nodes.extract_if(first..=last, |_, _| true) {
            let (payer, tokens) = (&mut self.payers[node.payer as usize], u64::from(node.tokens));
            payer.tokens -= tokens;
            self.sums[payer.category] -= tokens;
            self.prompts.remove(&position);
            self.positions_of_replacements.remove(&node.seq);
            removed += tokens;
        }
        removed
    }

    fn position(&self, seq: u64) -> Option<u64> {
        let position = self.positions_of_replacements.get(&seq).copied().unwrap_or(seq);
        (self.nodes.get(&position)?.seq == seq).then_some(position)
    }

    fn payer(&mut self, category: Category, source: &str) -> u32 {
        let mut key = (category, Name::new(source));
        if self.payers.len() >= MAX_PAYERS && !self.payer_ids.contains_key(&key) {
            key.1 = "other".into();
        }
        *self.payer_ids.entry(key).or_insert_with_key(|(_, payer)| {
            self.payers.push(Rent { category, payer: payer.clone(), tokens: 0 });
            self.payers.len() as u32 - 1
        })
    }

    /// The tool or producer of a visible message.
    pub fn source_of(&self, seq: u64) -> Option<Name> {
        Some(self.payers[self.nodes[&self.position(seq)?].payer as usize].payer.clone())
    }

    /// Whether this message is the first that the model sees.
    pub fn starts_with(&self, seq: u64) -> bool {
        self.nodes.values().next().is_some_and(|node| node.seq == seq)
    }

    fn stale_prompt_tokens(&self) -> u64 {
        self.sums[Category::System] - self.prompts.values().next_back().unwrap_or(&0)
    }

    pub fn composition(&self) -> Composition {
        let (mut sums, stale) = (self.sums, self.stale_prompt_tokens());
        sums[Category::System] -= stale;
        sums[Category::Injected] += stale;
        sums
    }

    /// Who pays for a request that carries the surface. The work does not grow with the messages.
    pub fn rent(&self) -> Vec<Rent> {
        let stale =
            Rent { category: Category::Injected, payer: STALE_PROMPT.into(), tokens: self.stale_prompt_tokens() };
        let pays =
            |rent: &&Rent| rent.tokens > 0 && matches!(rent.category, Category::Injected | Category::ToolResults);
        self.payers.iter().chain([&stale]).filter(pays).cloned().collect()
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn messages(&self) -> impl Iterator<Item = Visible<'_>> {
        let prompt = self.prompts.keys().next_back();
        self.nodes.iter().map(move |(position, node)| {
            let payer = &self.payers[node.payer as usize];
            let is_stale = self.prompts.contains_key(position) && Some(position) != prompt;
            let (category, source) =
                if is_stale { (Category::Injected, STALE_PROMPT) } else { (payer.category, payer.payer.as_str()) };
            Visible { seq: node.seq, category, source, tokens: node.tokens.into() }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_behaves_as_a_plain_list(
            steps in prop::collection::vec((0..6usize, 0..4u64, any::<Option<(u8, u8)>>()), 1..60),
        ) {
            let (mut surface, mut list) = (Surface::default(), Vec::<Visible>::new());
            for (seq, (category, tokens, replace)) in (0..).zip(steps) {
                let category = Category::ALL[category];
                let message = Visible { seq, category, source: "x", tokens };
                match replace.filter(|_| !list.is_empty()) {
                    None => {
                        surface.place(message, SurfaceOp::Append).unwrap();
                        list.push(message);
                    }
                    Some((first, count)) => {
                        let first = usize::from(first) % list.len();
                        let last = (first + usize::from(count % 3)).min(list.len() - 1);
                        let op = SurfaceOp::Replace { start: list[first].seq, end: list[last].seq };
                        let removed: u64 = list.splice(first..=last, [message]).map(|old| old.tokens).sum();
                        prop_assert_eq!(surface.place(message, op), Ok(removed));
                        prop_assert!(surface.place(message, op).is_err(), "its ends are gone now");
                    }
                }

                let prompt = list.iter().rposition(|m| m.category == Category::System && m.tokens > 0);
                let mut expected = Composition::default();
                for (index, m) in list.iter().enumerate() {
                    let stale = m.category == Category::System && Some(index) != prompt;
                    expected[if stale { Category::Injected } else { m.category }] += m.tokens;
                }
                prop_assert_eq!(surface.composition(), expected);
                prop_assert!(surface.messages().map(|m| m.seq).eq(list.iter().map(|m| m.seq)));
                let rent: u64 = surface.rent().iter().map(|rent| rent.tokens).sum();
                prop_assert_eq!(rent, expected[Category::Injected] + expected[Category::ToolResults]);
            }
        }
    }
}
