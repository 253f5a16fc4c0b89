//! Requests that miss the provider's prefix cache.

use crate::metrics::descriptor::metrics;
use crate::metrics::recorder::{Counters, FactContext, Subject};
use crate::model::{BreakCause, CacheBreak, Fact, FactKind};

pub const SUBJECT: Subject = Subject { metrics: METRICS, count, ..Subject::EMPTY };

metrics! {
    /// Requests that read much less from the cache than they could have.
    Breaks: Counter "dsh_cache_breaks_total" per Route { cause: BreakCause }
        "Why does the cache break?" => "sum by (cause) (increase(dsh_cache_breaks_total[1d]))";

    /// Tokens that those requests sent again in full.
    LostTokens: Counter "dsh_cache_lost_tokens_total" per Route { cause: BreakCause }
        "Which cause loses the most?" => "sum by (cause) (increase(dsh_cache_lost_tokens_total[1d]))";

    /// What the lost tokens cost beyond the price of a cache read. It is part of dsh_cost_usd_total.
    BreakCost: Counter "dsh_cache_break_cost_usd_total" per Route { cause: BreakCause }
        "What would keeping the cache save?" => "sum by (cause) (increase(dsh_cache_break_cost_usd_total[30d]))";

    /// The same at list prices, on routes without a price of their own. It is part of dsh_list_cost_usd_total.
    BreakListCost: Counter "dsh_cache_break_list_cost_usd_total" per Route { cause: BreakCause }
        "On which gateway do breaks cost the most?"
        => "sum by (provider) (increase(dsh_cache_break_list_cost_usd_total[30d]))";
}

fn count(counters: &mut Counters, fact: &Fact, context: FactContext) {
    let FactKind::Request(request) = &fact.kind else { return };
    let Some(CacheBreak { cause, lost_tokens, .. }) = request.cache_break else { return };
    counters.add(Breaks { cause }, 1);
    counters.add(LostTokens { cause }, lost_tokens);
    let cost = context.prices.cost_of_break(fact, request);
    counters.add(BreakCost { cause }, cost.known);
    counters.add(BreakListCost { cause }, cost.list);
}
