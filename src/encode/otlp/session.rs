//! What the spans and the log records of a session have in common.

use super::attributes::Attributes;
use super::ids::Ids;
use crate::metrics::genai;
use crate::model::{Compaction, Cut, Fact, Header, ModelSwitch, Route};
use crate::price::Prices;
use crate::session::SessionLabels;

pub struct SessionContext<'a> {
    pub(super) header: &'a Header,
    pub(super) prices: &'a Prices,
    pub(super) ids: Ids,
    common: Attributes,
}

impl<'a> SessionContext<'a> {
    pub fn new(header: &'a Header, labels: &SessionLabels, prices: &'a Prices) -> Self {
        let mut common = Attributes::default()
            .with(genai::CONVERSATION, &header.key.id)
            .with("dsh.session", &header.key.label())
            .with("dsh.project", &labels.project);
        for (name, value) in labels.store.0.iter() {
            common = common.with(&format!("dsh.store.{name}"), value);
        }
        Self { header, prices, ids: Ids::of(&header.key), common }
    }

    pub(super) fn attributes(&self, fact: &Fact) -> Attributes {
        self.common.clone().with("dsh.turn", fact.step.turn)
    }

    pub(super) fn switch_attributes(
        &self,
        fact: &Fact,
        switch: &ModelSwitch,
        to: &Route,
        window: Option<u64>,
    ) -> Attributes {
        self.attributes(fact)
            .with("dsh.switch.from_provider", &switch.from.provider)
            .with("dsh.switch.from_model", &switch.from.model)
            .with("dsh.switch.from_window_tokens", switch.from_window)
            .with("dsh.switch.to_provider", &to.provider)
            .with("dsh.switch.to_model", &to.model)
            .with("dsh.switch.to_window_tokens", window)
    }

    pub(super) fn compaction_attributes(&self, fact: &Fact, compaction: &Compaction) -> Attributes {
        self.attributes(fact)
            .with("dsh.compaction.trigger", compaction.trigger.into_str())
            .with("dsh.compaction.outcome", compaction.outcome.into_str())
            .with("dsh.context.reclaimed_tokens", compaction.reclaimed)
    }

    pub(super) fn cut_attributes(&self, fact: &Fact, cut: &Cut) -> Attributes {
        self.attributes(fact)
            .with("dsh.context.removed_tokens", cut.removed)
            .with("dsh.context.added_tokens", cut.added)
            .with("dsh.context.reclaimed_tokens", cut.reclaimed())
    }
}
