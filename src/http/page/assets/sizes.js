// Chooses between measured tokens and the harness's estimate, as the address says.

import { currentRoute } from "./route.js";

/** @import { Composition, Sizes } from "./api.js" */

/** @type {() => boolean} */
export const showsEstimate = () => currentRoute().query.get("tokens") === "estimate";

/**
 * The six categories, and what the provider counts beyond them. The estimate's gap may be negative.
 * @type {(of: Sizes, estimated?: boolean) => {context: Composition, gap: number | null}}
 */
export const shown = (of, estimated = showsEstimate()) =>
  estimated ? { context: of.context, gap: of.estimate_gap } : { context: of.measured, gap: of.gap };
