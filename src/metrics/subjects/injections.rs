//! Messages that the agent and its plugins add to a context.

use crate::metrics::descriptor::{Text, metrics, text};
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Category, Fact, FactKind, MessageSource, Provenance};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// Messages that the harness and its plugins have added to the session.
    SessionInjections: Gauge "dsh_session_injections" per Session {}
        "Where do plugins talk the most?" => "topk(5, dsh_session_injections / dsh_session_steps)";

    /// Messages added by the harness and its plugins. Summaries are not among them.
    Injections: Counter "dsh_injections_total" per Project { producer: Text, form: Text }
        "Who injects most often?" => "sum by (producer) (increase(dsh_injections_total[1d]))";

    /// Tokens of those messages, as the first request after each measured them.
    InjectedTokens: Counter "dsh_injection_tokens_total" per Project { producer: Text, form: Text }
        "Who injects the most?" => "sum by (producer) (increase(dsh_injection_tokens_total[1d]))";

    /// Injected tokens times the requests that carried them. It adds up to the sent tokens of the category injected.
    Rent: Counter "dsh_injection_rent_tokens_total" per Project { producer: Text }
        "Whose injections cost the most over time?"
        => "topk(5, sum by (producer) (increase(dsh_injection_rent_tokens_total[7d])))";

    /// Skills injected into a context.
    Skills: Counter "dsh_skill_invocations_total" per Project { skill: Text }
        "Which skills are used?" => "sum by (skill) (increase(dsh_skill_invocations_total[7d]))";

    /// Tokens of those skills.
    SkillTokens: Counter "dsh_skill_tokens_total" per Project { skill: Text }
        "Which skills are heavy?"
        => "sum by (skill) (increase(dsh_skill_tokens_total[7d])) / sum by (skill) (increase(dsh_skill_invocations_total[7d]))";
}

fn count(counters: &mut Counters, fact: &Fact, _: FactContext) {
    match &fact.kind {
        FactKind::Injection { from, .. } => {
            counters.add(Injections { producer: text(&from.producer), form: form(from) }, 1);
            if let Some(skill) = &from.skill {
                counters.add(Skills { skill: text(skill) }, 1);
            }
        }
        FactKind::Request(request) => {
            for message in &request.new_messages {
                let MessageSource::Producer(from) = &message.from else { continue };
                counters.add(InjectedTokens { producer: text(&from.producer), form: form(from) }, message.tokens);
                if let Some(skill) = &from.skill {
                    counters.add(SkillTokens { skill: text(skill) }, message.tokens);
                }
            }
            for rent in request.rent.iter().filter(|rent| rent.category == Category::Injected) {
                counters.add(Rent { producer: text(&rent.source) }, rent.tokens);
            }
        }
        _ => {}
    }
}

fn form(from: &Provenance) -> Text {
    text(from.form.as_deref().unwrap_or("none"))
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, _: &Lineage) {
    gauges.set(SessionInjections {}, session.totals.injections);
}
