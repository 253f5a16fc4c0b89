//! The context window: the ordered messages that the model sees, with their sums kept up to date.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::model::{Category, Composition, Estimate, Name, OTHER, Rent, STALE_PROMPT, Size};

/// Beyond this many tools and producers in one session, the rest count as `other`.
const MAX_SOURCES: usize = 1024;

/// The position of a system prompt that comes with the request's header. It stands before every message.
const HEADER_POSITION: u64 = 0;

/// The first and last position that a new message takes over. Both are new for a message that is appended.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub first: u64,
    last: u64,
}

impl Span {
    pub const HEADER: Self = Self { first: HEADER_POSITION, last: HEADER_POSITION };

    /// Where the message with this seq goes if it replaces none.
    pub fn appended(seq: u64) -> Self {
        Self { first: appended_position(seq), last: appended_position(seq) }
    }
}

/// A message in the window.
#[derive(Debug, Clone, Copy)]
pub struct Item {
    pub seq: u64,
    pub estimate: Estimate,
    source: u32,
}

/// A tool, a producer, or a category that has neither, with what it has in the window.
#[derive(Debug)]
struct Source {
    category: Category,
    name: Name,
    estimate: Estimate,
}

#[derive(Debug, Default)]
pub struct Window {
    /// By position. An appended message's position follows from its seq. A replacement takes that of the first
    /// message that it replaces.
    items: BTreeMap<u64, Item>,
    /// By seq.
    positions_of_replacements: HashMap<u64, u64>,
    /// The system messages that are not empty, by position. The last is the prompt, and the others are stale.
    prompts: BTreeMap<u64, Item>,
    sources: Vec<Source>,
    source_ids: HashMap<(Category, Name), u32>,
    sums: Composition<Estimate>,
}

impl Window {
    /// The span from one message to another, if both are in the window and in this order.
    pub fn span(&self, first: u64, last: u64) -> Option<Span> {
        let span = Span { first: self.position(first)?, last: self.position(last)? };
        (span.first <= span.last).then_some(span)
    }

    /// The span of the messages from one seq to another, if there are any. A missing end is taken to be appended.
    pub fn span_between(&self, first: u64, last: u64) -> Option<Span> {
        let position = |seq| self.position(seq).unwrap_or(appended_position(seq));
        let first = *self.items.range(position(first)..).next()?.0;
        let last = *self.items.range(..=position(last)).next_back()?.0;
        (first <= last).then_some(Span { first, last })
    }

    /// Whether this producer injected all messages in the span.
    pub fn holds_only(&self, span: Span, producer: &Name) -> bool {
        let mut sources = self.items.range(span.first..=span.last).map(|(_, item)| &self.sources[item.source as usize]);
        sources.all(|source| source.category == Category::Injected && source.name == *producer)
    }

    fn position(&self, seq: u64) -> Option<u64> {
        let position = self.positions_of_replacements.get(&seq).copied().unwrap_or(appended_position(seq));
        (self.items.get(&position)?.seq == seq).then_some(position)
    }

    /// Puts a message in place of those in the span, and returns those.
    pub fn put(&mut self, span: Span, seq: u64, category: Category, source: &Name, size: Size) -> Vec<Item> {
        let removed = if self.items.contains_key(&span.first) { self.remove(span) } else { Vec::new() };
        if span.first != appended_position(seq) {
            self.positions_of_replacements.insert(seq, span.first);
        }
        let item = Item { seq, estimate: size.estimate, source: self.source_id(category, source) };
        self.sources[item.source as usize].estimate += item.estimate;
        self.sums[category] += item.estimate;
        if category == Category::System && item.estimate > Estimate(0) {
            self.prompts.insert(span.first, item);
        }
        self.items.insert(span.first, item);
        removed
    }

    fn remove(&mut self, span: Span) -> Vec<Item> {
        let mut removed = Vec::new();
        for (position, item) in self.items.extract_if(span.first..=span.last, |_, _| true) {
            let source = &mut self.sources[item.source as usize];
            source.estimate -= item.estimate;
            self.sums[source.category] -= item.estimate;
            self.prompts.remove(&position);
            self.positions_of_replacements.remove(&item.seq);
            removed.push(item);
        }
        removed
    }

    fn source_id(&mut self, category: Category, name: &Name) -> u32 {
        let mut key = (category, name.clone());
        if self.sources.len() >= MAX_SOURCES && !self.source_ids.contains_key(&key) {
            key.1 = OTHER;
        }
        *self.source_ids.entry(key).or_insert_with_key(|(_, name)| {
            self.sources.push(Source { category, name: name.clone(), estimate: Estimate(0) });
            self.sources.len() as u32 - 1
        })
    }

    /// The tool or producer of the message at this position.
    pub fn source_at(&self, position: u64) -> Option<&Name> {
        Some(&self.sources[self.items.get(&position)?.source as usize].name)
    }

    /// Whether this message is the first that the model sees.
    pub fn starts_with(&self, seq: u64) -> bool {
        self.items.values().next().is_some_and(|item| item.seq == seq)
    }

    /// The system message that is in effect.
    pub fn prompt(&self) -> Option<&Item> {
        self.prompts.values().next_back()
    }

    fn stale_prompts(&self) -> Estimate {
        self.sums[Category::System] - self.prompt().map_or(Estimate(0), |prompt| prompt.estimate)
    }

    pub fn estimate(&self) -> Composition<Estimate> {
        let mut sums = self.sums;
        sums[Category::System] -= self.stale_prompts();
        sums[Category::Injected] += self.stale_prompts();
        sums
    }

    /// The estimate of the messages alone, without what comes with the request's header.
    pub fn estimate_of_messages(&self) -> Estimate {
        self.sums.total() - self.items.get(&HEADER_POSITION).map_or(Estimate(0), |prompt| prompt.estimate)
    }

    pub fn message_count(&self) -> usize {
        self.items.len() - usize::from(self.items.contains_key(&HEADER_POSITION))
    }

    /// Who fills a request that carries this window. The work does not grow with the number of messages.
    pub fn rent(&self) -> Vec<Rent> {
        let stale = Source { category: Category::Injected, name: STALE_PROMPT, estimate: self.stale_prompts() };
        let pays = |source: &&Source| {
            source.estimate > Estimate(0) && matches!(source.category, Category::Injected | Category::ToolResults)
        };
        let rent = |source: &Source| Rent {
            category: source.category,
            source: source.name.clone(),
            tokens: source.estimate.as_tokens(),
        };
        self.sources.iter().chain([&stale]).filter(pays).map(rent).collect()
    }
}

fn appended_position(seq: u64) -> u64 {
    seq.saturating_add(HEADER_POSITION + 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use strum::VariantArray;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_behaves_as_a_plain_list(
            steps in prop::collection::vec((0..6usize, 0..4u64, any::<Option<(u8, u8)>>()), 1..60),
        ) {
            let mut window = Window::default();
            let mut list: Vec<(u64, Category, Estimate)> = Vec::new();
            for (seq, (category, tokens, replace)) in (0..).zip(steps) {
                let (category, estimate) = (Category::VARIANTS[category], Estimate(tokens));
                let (range, ends) = match replace.filter(|_| !list.is_empty()) {
                    None => (list.len()..list.len(), None),
                    Some((first, count)) => {
                        let first = usize::from(first) % list.len();
                        let last = (first + usize::from(count % 3)).min(list.len() - 1);
                        (first..last + 1, Some((list[first].0, list[last].0)))
                    }
                };
                let expected: Vec<_> = list.splice(range, [(seq, category, estimate)]).map(|old| old.0).collect();
                let span = ends.map_or(Span::appended(seq), |(first, last)| window.span(first, last).unwrap());
                let removed = window.put(span, seq, category, &"x".into(), Size { estimate });
                prop_assert_eq!(Vec::from_iter(removed.iter().map(|item| item.seq)), expected);
                prop_assert!(ends.and_then(|(first, last)| window.span(first, last)).is_none());

                let prompt = list.iter().rposition(|item| item.1 == Category::System && item.2 > Estimate(0));
                let mut expected = Composition::default();
                for (index, &(_, category, estimate)) in list.iter().enumerate() {
                    let is_stale = category == Category::System && Some(index) != prompt;
                    expected[if is_stale { Category::Injected } else { category }] += estimate;
                }
                prop_assert_eq!(window.estimate(), expected);
                prop_assert!(window.items.values().map(|item| item.seq).eq(list.iter().map(|item| item.0)));
                let rent: u64 = window.rent().iter().map(|rent| rent.tokens).sum();
                prop_assert_eq!(Estimate(rent), expected[Category::Injected] + expected[Category::ToolResults]);
            }
        }
    }
}
