// Draws stacked bars as SVG. Each part is one path, so thousands of bars cost no more elements than ten.

import { CATEGORIES, size } from "./bars.js";
import { svg } from "./dom.js";
import { tokens } from "./format.js";
import { shown, showsEstimate } from "./sizes.js";

/**
 * @import { RequestRow } from "./api.js"
 *
 * @typedef {object} Bar A request, or a turn.
 * @property {number} number
 * @property {RequestRow[]} requests
 * @property {RequestRow} last The one that is drawn.
 * @property {Record<string, number>} events
 *
 * @typedef {{left: number, slot: number, top: number, bottom: number}} Plot
 */

export const CUTS = ["compaction", "prune", "rewrite"];

const MARGIN = { left: 44, right: 8, top: 22, bottom: 24 };
const MAX_SLOT = 44;

/** The scale stretches up to this far to take in the threshold. */
const THRESHOLD_REACH = 1.6;

/** Marks closer than this would cover each other. */
const MARK_WIDTH = 12;

/** The smallest 1, 2 or 5 times a power of ten that is at least `least`. @type {(least: number) => number} */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @type {(value: number) => number} */
const rounded = (value) => Math.round(value * 1000) / 1000;

/** @type {(bars: Bar[], width: number, height: number) => {layers: SVGElement[], plot: Plot}} */
export function drawBars(bars, width, height) {
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const slot = Math.min((right - left) / bars.length, MAX_SLOT);
  const inset = slot < 3 ? 0 : Math.max(slot * 0.09, 0.4);
  const estimated = showsEstimate();
  const largest = bars.reduce((most, { last }) => Math.max(most, size(last, estimated)), 1);
  const peak = bars.reduce((most, { last }) => {
    return last.threshold && last.threshold <= largest * THRESHOLD_REACH ? Math.max(most, last.threshold) : most;
  }, largest);
  const ceiling = peak * 1.04;
  /** @type {(amount: number) => number} */
  const y = (amount) => rounded(bottom - ((bottom - top) * amount) / ceiling);
  /** @type {(index: number) => number} */
  const x = (index) => rounded(left + index * slot);

  const grid = svg("g", { class: "grid" });
  for (let amount = 0, step = roundStep(ceiling / 7); amount <= ceiling; amount += step) {
    grid.append(
      svg("line", { x1: left, x2: right, y1: y(amount), y2: y(amount) }),
      svg("text", { x: left - 8, y: y(amount), dy: "0.32em" }, tokens(amount).replace(/\.0+(?=\D)/, "")),
    );
  }

  /** @type {Record<string, string>} */
  const paths = Object.fromEntries([...CATEGORIES, "gap", "overcount", "threshold"].map((part) => [part, ""]));
  const [axis, marks] = [svg("g", { class: "axis" }), svg("g", { class: "marks" })];
  const labelStep = roundStep(44 / slot);
  bars.forEach(({ number, last }, index) => {
    const [from, to] = [rounded(x(index) + inset), rounded(x(index + 1) - inset)];
    let level = 0;
    /** @type {(part: string, amount: number) => void} */
    const stack = (part, amount) => {
      if (amount > 0) paths[part] += `M${from} ${y(level)}V${y((level += amount))}H${to}V${y(level - amount)}Z`;
    };
    const { context, gap } = shown(last, estimated);
    for (const category of CATEGORIES) stack(category, context[category]);
    stack("gap", gap ?? 0);
    if (gap !== null && gap < 0) paths.overcount += `M${from} ${y(level + gap)}H${to}`;
    if (last.threshold && last.threshold <= ceiling) {
      if (bars[index - 1]?.last.threshold !== last.threshold) paths.threshold += `M${x(index)} ${y(last.threshold)}`;
      if (bars[index + 1]?.last.threshold !== last.threshold) paths.threshold += `H${x(index + 1)}`;
    }
    if (number % labelStep === 0 && x(index + 0.5) < width - 14) {
      axis.append(svg("text", { x: x(index + 0.5), y: bottom + 16 }, String(number)));
    }
  });

  // Where marks crowd, each keeps its line, and the weightiest gets the sign.
  const signed = new Set();
  for (const event of ["compaction", "model_switch", "rewrite", "prune"]) {
    bars.forEach(({ number, events }, index) => {
      if (!(event in events)) return;
      const [at, isCut] = [x(index + 0.5), CUTS.includes(event)];
      const place = Math.round(at / MARK_WIDTH);
      const mark = svg(
        "g",
        { class: event, "data-bar": number },
        svg("line", { x1: at, x2: at, y1: top - 3, y2: bottom }),
      );
      if (![place - 1, place, place + 1].some((near) => signed.has(near))) {
        signed.add(place);
        mark.append(svg("text", { x: at, y: top - 7 }, isCut ? "✂\ufe0e" : "⇄"));
      }
      marks.append(mark);
    });
  }

  const hatch = svg(
    "pattern",
    { id: "hatch", width: 4, height: 4, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    svg("rect", { width: 4, height: 4 }),
    svg("rect", { width: 1.5, height: 4 }),
  );
  const stacks = Object.entries(paths).map(([part, d]) => svg("path", { class: part, d }));
  const body = svg("g", { class: slot < 3 ? "stacks dense" : "stacks" }, ...stacks);
  return { layers: [svg("defs", {}, hatch), grid, marks, body, axis], plot: { left, slot, top, bottom } };
}
