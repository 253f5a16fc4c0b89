//! The context window: the ordered messages that the model sees, with their sums kept up to date.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::model::{Category, Composition, Estimate, Name, OTHER, Rent, STALE_PROMPT, Tokens, share};

/// Beyond this many tools and producers in one session, the rest count as `other`.
const MAX_SOURCES: usize = 1024;

/// What comes with a request's header has the first positions: the tool schemas, and perhaps the system prompt.
const TOOLS_POSITION: u64 = 0;
const PROMPT_POSITION: u64 = 1;
const FIRST_MESSAGE_POSITION: u64 = 2;

/// The first and last position that a new message takes over. Both are new for a message that is appended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    pub first: u64,
    last: u64,
}

impl Span {
    pub const TOOLS: Self = Self { first: TOOLS_POSITION, last: TOOLS_POSITION };
    pub const HEADER_PROMPT: Self = Self { first: PROMPT_POSITION, last: PROMPT_POSITION };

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
    /// Its share of the measured tokens. The meter sets it.
    pub weight: u64,
    source: u32,
}

/// A tool, a producer, or a category that has neither, with what it has in the window.
#[derive(Debug)]
struct Source {
    category: Category,
    name: Name,
    weight: u64,
}

#[derive(Debug, Default)]
pub struct Window {
    /// By position. An appended message's position follows from its seq. A replacement takes that of the first
    /// message that it replaces.
    items: BTreeMap<u64, Item>,
    /// By seq.
    positions_of_replacements: HashMap<u64, u64>,
    /// The positions of the system messages that are not empty. The last is the prompt, and the others are stale.
    prompts: BTreeSet<u64>,
    sources: Vec<Source>,
    source_ids: HashMap<(Category, Name), u32>,
    estimates: Composition<Estimate>,
    weights: Composition<u64>,
    /// The seq and new weight of each message whose weight has changed.
    reweighed: Vec<(u64, u64)>,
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

    /// Takes the messages in a span out, and returns them with their positions.
    pub fn remove(&mut self, span: Span) -> Vec<(u64, Item)> {
        let removed: Vec<_> = self.items.extract_if(span.first..=span.last, |_, _| true).collect();
        for (position, item) in &removed {
            let source = &mut self.sources[item.source as usize];
            source.weight -= item.weight;
            self.weights[source.category] -= item.weight;
            self.estimates[source.category] -= item.estimate;
            self.prompts.remove(position);
            self.positions_of_replacements.remove(&item.seq);
        }
        removed
    }

    /// Puts a message at the start of a span that is empty.
    pub fn insert(&mut self, span: Span, seq: u64, category: Category, source: &Name, estimate: Estimate, weight: u64) {
        if span.first >= FIRST_MESSAGE_POSITION && span.first != appended_position(seq) {
            self.positions_of_replacements.insert(seq, span.first);
        }
        let source = self.source_id(category, source);
        self.sources[source as usize].weight += weight;
        self.weights[category] += weight;
        self.estimates[category] += estimate;
        if category == Category::System && estimate > Estimate(0) {
            self.prompts.insert(span.first);
        }
        self.items.insert(span.first, Item { seq, estimate, weight, source });
    }

    pub fn set_weight(&mut self, position: u64, weight: u64) {
        let Some(item) = self.items.get_mut(&position).filter(|item| item.weight != weight) else { return };
        let source = &mut self.sources[item.source as usize];
        source.weight = source.weight - item.weight + weight;
        self.weights[source.category] = self.weights[source.category] - item.weight + weight;
        item.weight = weight;
        if position != TOOLS_POSITION {
            self.reweighed.push((item.seq, weight));
        }
    }

    /// The seq and weight of each message whose weight has changed since the last call.
    pub fn take_reweighed(&mut self) -> impl Iterator<Item = (u64, u64)> {
        self.reweighed.drain(..)
    }

    /// The weight of the message with this seq, if it still has this position.
    pub fn weight_of(&self, position: u64, seq: u64) -> Option<u64> {
        self.items.get(&position).filter(|item| item.seq == seq).map(|item| item.weight)
    }

    /// The weight of all messages.
    pub fn weight(&self) -> u64 {
        self.weights.total()
    }

    fn source_id(&mut self, category: Category, name: &Name) -> u32 {
        let mut key = (category, name.clone());
        if self.sources.len() >= MAX_SOURCES && !self.source_ids.contains_key(&key) {
            key.1 = OTHER;
        }
        *self.source_ids.entry(key).or_insert_with_key(|(_, name)| {
            self.sources.push(Source { category, name: name.clone(), weight: 0 });
            self.sources.len() as u32 - 1
        })
    }

    /// The tool or producer of the message at this position.
    pub fn source_at(&self, position: u64) -> Option<&Name> {
        Some(&self.sources[self.items.get(&position)?.source as usize].name)
    }

    /// Whether this message is the first that the model sees.
    pub fn starts_with(&self, seq: u64) -> bool {
        self.items.range(PROMPT_POSITION..).next().is_some_and(|(_, item)| item.seq == seq)
    }

    /// The system message that is in effect.
    fn prompt(&self) -> Option<&Item> {
        self.items.get(self.prompts.last()?)
    }

    pub fn prompt_seq(&self) -> Option<u64> {
        self.prompt().map(|prompt| prompt.seq)
    }

    pub fn estimate(&self) -> Composition<Estimate> {
        let mut sums = self.estimates;
        let stale = sums[Category::System] - self.prompt().map_or(Estimate(0), |prompt| prompt.estimate);
        sums[Category::System] -= stale;
        sums[Category::Injected] += stale;
        sums
    }

    /// The estimate of the messages alone, without what comes with the request's header.
    pub fn estimate_of_messages(&self) -> Estimate {
        self.estimates.total() - self.items.range(..FIRST_MESSAGE_POSITION).map(|(_, item)| item.estimate).sum()
    }

    pub fn message_count(&self) -> usize {
        self.items.len() - self.items.range(..FIRST_MESSAGE_POSITION).count()
    }

    /// Splits a total by weight: among the categories, and among the tools and producers that fill two of them. Both add
    /// up exactly. The work does not grow with the number of messages.
    pub fn split(&self, mut total: Tokens) -> (Composition, Vec<Rent>) {
        let prompt = self.prompt().map_or(0, |prompt| prompt.weight);
        let system = [
            Source { category: Category::System, name: Name::default(), weight: prompt },
            Source {
                category: Category::Injected,
                name: STALE_PROMPT,
                weight: self.weights[Category::System] - prompt,
            },
        ];
        let others = self.sources.iter().filter(|source| source.category != Category::System);

        let mut weight = self.weight();
        let mut composition = Composition::default();
        let mut rent = Vec::new();
        for source in system.iter().chain(others).filter(|source| source.weight > 0) {
            let tokens = share(source.weight, total, weight);
            total -= tokens;
            weight -= source.weight;
            composition[source.category] += tokens;
            if tokens > 0 && matches!(source.category, Category::Injected | Category::ToolResults) {
                rent.push(Rent { category: source.category, source: source.name.clone(), tokens });
            }
        }
        (composition, rent)
    }
}

fn appended_position(seq: u64) -> u64 {
    seq.saturating_add(FIRST_MESSAGE_POSITION)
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
                let removed = window.remove(span);
                window.insert(span, seq, category, &"x".into(), estimate, tokens);
                prop_assert_eq!(Vec::from_iter(removed.iter().map(|(_, item)| item.seq)), expected);
                prop_assert!(ends.and_then(|(first, last)| window.span(first, last)).is_none());

                let prompt = list.iter().rposition(|item| item.1 == Category::System && item.2 > Estimate(0));
                let mut expected = Composition::default();
                for (index, &(_, category, estimate)) in list.iter().enumerate() {
                    let is_stale = category == Category::System && Some(index) != prompt;
                    expected[if is_stale { Category::Injected } else { category }] += estimate;
                }
                prop_assert_eq!(window.estimate(), expected);
                prop_assert!(window.items.values().map(|item| item.seq).eq(list.iter().map(|item| item.0)));
                let (tokens, rent) = window.split(window.weight());
                prop_assert_eq!(tokens.map(Estimate), expected);
                let rent: u64 = rent.iter().map(|rent| rent.tokens).sum();
                prop_assert_eq!(Estimate(rent), expected[Category::Injected] + expected[Category::ToolResults]);
            }
        }
    }
}
