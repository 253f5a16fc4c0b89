//! What the provider counted, and what that cost.

use strum::IntoStaticStr;

use crate::metrics::descriptor::metrics;
use crate::metrics::recorder::{Counters, FactContext, Gauges, Subject};
use crate::model::{Fact, FactKind, Purpose, TokenType};
use crate::session::{Lineage, Summary};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, set_gauges };

metrics! {
    /// What the session's priced calls have cost. Absent while none has a price.
    SessionCost: Gauge "dsh_session_cost_usd" per Session {}
        "Which sessions cost the most?" => "topk(10, max_over_time(dsh_session_cost_usd[1d]))";

    /// What the session's calls on routes without a price would cost at the makers' list prices.
    SessionListCost: Gauge "dsh_session_list_cost_usd" per Session {}
        "Which sessions cost the most at list prices?" => "topk(10, max_over_time(dsh_session_list_cost_usd[1d]))";

    /// Requests that the model answered.
    Requests: Counter "dsh_requests_total" per Route {}
        "Which models do the work?" => "sum by (model) (increase(dsh_requests_total[1d]))";

    /// Tokens as the provider counted them, failed attempts included. The types are disjoint.
    Usage: Counter "dsh_usage_tokens_total" per Route { r#type: TokenType, purpose: Purpose }
        "What share of prompts comes from the cache?"
        => r#"sum(rate(dsh_usage_tokens_total{type="cache_read"}[1h])) / sum(rate(dsh_usage_tokens_total{type!="output"}[1h]))"#;

    /// Cost at the price of each call's own time. Absent for a route without a price of its own.
    Cost: Counter "dsh_cost_usd_total" per Route { purpose: Purpose }
        "What did each project spend today?" => "sum by (project) (increase(dsh_cost_usd_total[1d]))";

    /// Cost at the list price of the model's maker, on routes without a price of their own. The route may bill otherwise.
    /// No call is both here and in dsh_cost_usd_total.
    ListCost: Counter "dsh_list_cost_usd_total" per Route { purpose: Purpose }
        "What would the subscriptions and gateways cost at list prices?"
        => "sum by (provider) (increase(dsh_list_cost_usd_total[30d]))";

    /// Provider tokens on routes without a price of their own, with or without a list cost.
    Unpriced: Counter "dsh_unpriced_tokens_total" per Route {}
        "Which models need a price in the config?"
        => "sum by (provider, model) (increase(dsh_unpriced_tokens_total[1d])) > 0";

    /// Provider tokens that have neither a price nor a list price, and so are in no cost. Alert on these.
    Uncosted: Counter "dsh_uncosted_tokens_total" per Route {}
        "Which models are missing from every cost?"
        => "sum by (provider, model) (increase(dsh_uncosted_tokens_total[1d])) > 0";

    /// Answered calls without a known usage or window, and calls without a known price.
    Missing: Counter "dsh_missing_values_total" per Route { value: MissingValue }
        "How much do the other figures leave out?" => "sum by (value) (increase(dsh_missing_values_total[1d]))";
}

#[derive(IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum MissingValue {
    Usage,
    Window,
    Price,
}

fn count(counters: &mut Counters, fact: &Fact, context: FactContext) {
    match fact.kind {
        FactKind::Request(ref request) => {
            counters.add(Requests {}, 1);
            if request.window.is_none() {
                counters.add(Missing { value: MissingValue::Window }, 1);
            }
        }
        FactKind::Usage { purpose, usage } => {
            for (r#type, tokens) in usage.by_type() {
                counters.add(Usage { r#type, purpose }, tokens);
            }
            let cost = context.prices.cost(fact, &usage);
            counters.add(Cost { purpose }, cost.known);
            counters.add(ListCost { purpose }, cost.list);
            if cost.known.is_none() {
                counters.add(Unpriced {}, usage.total());
                counters.add(Missing { value: MissingValue::Price }, 1);
            }
            if cost.total().is_none() {
                counters.add(Uncosted {}, usage.total());
            }
        }
        FactKind::UsageMissing => counters.add(Missing { value: MissingValue::Usage }, 1),
        _ => {}
    }
}

fn set_gauges(gauges: &mut Gauges, session: &Summary, _: &Lineage) {
    gauges.set(SessionCost {}, session.totals.cost.known);
    gauges.set(SessionListCost {}, session.totals.cost.list);
}
