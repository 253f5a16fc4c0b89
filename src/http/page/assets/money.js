// Costs in the display currency, written as the terminal writes them.

import { UNKNOWN, knownSum } from "./format.js";

/** @import { Cost, Currency } from "./api.js" */

/** The known and the list cost together. @type {(of: Cost) => number | null} */
export const usd = (of) => knownSum([of.cost_usd, of.list_cost_usd]);

/** @type {(costs: Cost[]) => Cost} */
export const costSum = (costs) => ({
  cost_usd: knownSum(costs.map((part) => part.cost_usd)),
  list_cost_usd: knownSum(costs.map((part) => part.list_cost_usd)),
});

/** @type {(dollars: number, currency: Currency) => string} */
export function money(dollars, { symbol, per_usd: rate, decimals }) {
  const smallest = 10 ** -decimals;
  const amount = dollars * rate;
  const roundsToZero = amount > 0 && amount < smallest / 2;
  return roundsToZero ? `<${symbol}${smallest.toFixed(decimals)}` : symbol + amount.toFixed(decimals);
}

/**
 * With `≈` if it holds a list price, and `+` if it leaves out tokens that have no price at all.
 * @type {(of: Cost & {uncosted_tokens?: number}, currency: Currency) => string}
 */
export function cost(of, currency) {
  const dollars = usd(of);
  if (dollars === null) return UNKNOWN;
  return (of.list_cost_usd === null ? "" : "≈") + money(dollars, currency) + (of.uncosted_tokens ? "+" : "");
}

/** With two more decimals, for single requests. @type {(of: Cost, currency: Currency) => string} */
export const smallCost = (of, currency) => cost(of, { ...currency, decimals: currency.decimals + 2 });
