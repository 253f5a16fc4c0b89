// The history card: which bars are drawn, and hovering, pinning and zooming them.

import { key, legendKeys } from "./bars.js";
import { drawBars } from "./chart.js";
import { button, choice, fill, h, heading, svg } from "./dom.js";
import { words } from "./language.js";
import { barSummary, barTitle } from "./request.js";
import { setQuery } from "./route.js";

/**
 * @import { Currency, RequestRow } from "./api.js"
 * @import { Bar, Plot } from "./chart.js"
 */

const MIN_ZOOM_BARS = 4;
const MIN_DRAG_PIXELS = 8;

/** @type {(requests: RequestRow[], byTurn: boolean) => Bar[]} */
function asBars(requests, byTurn) {
  /** @type {Bar[]} */
  const bars = [];
  for (const request of requests) {
    const number = byTurn ? request.turn : request.request;
    if (bars.at(-1)?.number !== number) bars.push({ number, requests: [], last: request, events: {} });
    const bar = bars[bars.length - 1];
    bar.requests.push(request);
    bar.last = request;
    for (const [event, tokens] of Object.entries(request.events)) bar.events[event] = (bar.events[event] ?? 0) + tokens;
  }
  return bars;
}

export class History {
  /** @type {Bar[]} */
  #bars = [];
  /** @type {RequestRow[]} */
  #requests = [];
  /** @type {Currency | null} */
  #currency = null;
  #byTurn = false;
  /** @type {number | null} */
  #pinned = null;
  /** The indexes of the first bar in view and of the one after the last. @type {[number, number] | null} */
  #zoom = null;
  /** @type {Plot} */
  #plot = { left: 0, slot: 1, top: 0, bottom: 0 };
  /** @type {number | null} */
  #pointerAt = null;
  /** @type {number | null} */
  #dragFrom = null;
  #drawn = "";
  #pin;

  #head = h("div");
  #hint = h("p", { class: "hint" });
  #layers = svg("g");
  #overlay = svg("g");
  #tip = h("div", { class: "tip", role: "tooltip", hidden: true });
  #chart = h(
    "div",
    { class: "chart", tabindex: 0, role: "slider", "aria-label": words.history, "aria-valuemin": 1 },
    svg("svg", { "aria-hidden": "true" }, this.#layers, this.#overlay),
    this.#tip,
  );
  #legend = h(
    "div",
    { class: "legend" },
    ...legendKeys(),
    key("threshold", words.threshold),
    h("span", { class: "key" }, h("b", { class: "cut" }, "✂\ufe0e"), words.cut),
    h("span", { class: "key" }, h("b", { class: "switch" }, "⇄"), words.switched),
  );
  element = h("section", { class: "card", id: "history" }, this.#head, this.#chart, this.#legend, this.#hint);

  /**
   * @param {(request: number | null) => void} pin
   * @param {AbortSignal} signal
   */
  constructor(pin, signal) {
    this.#pin = pin;
    const chart = this.#chart;
    /** @type {(event: PointerEvent) => number} */
    const at = (event) => event.clientX - chart.getBoundingClientRect().left;
    chart.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.#dragFrom = at(event);
      chart.setPointerCapture(event.pointerId);
    });
    chart.addEventListener("pointermove", (event) => this.#point(at(event)));
    chart.addEventListener("pointerup", (event) => this.#release(at(event)));
    chart.addEventListener("pointerleave", () => this.#point(null));
    chart.addEventListener("keydown", (event) => this.#press(event));
    const resizing = new ResizeObserver(() => this.#draw());
    resizing.observe(chart);
    signal.addEventListener("abort", () => resizing.disconnect());
  }

  /**
   * @param {{requests: RequestRow[], currency: Currency}} session
   * @param {boolean} byTurn
   * @param {number | null} pinned
   */
  show({ requests, currency }, byTurn, pinned) {
    this.#currency = currency;
    if (requests.at(-1) !== this.#requests.at(-1) || byTurn !== this.#byTurn) {
      if (byTurn !== this.#byTurn || requests[0] !== this.#requests[0]) this.#zoom = null;
      [this.#bars, this.#drawn] = [asBars(requests, byTurn), ""];
    }
    const moved = pinned !== this.#pinned;
    [this.#requests, this.#byTurn, this.#pinned] = [requests, byTurn, pinned];
    const [[first, end], index] = [this.#range(), this.#pinnedIndex()];
    if (moved && index >= 0 && (index < first || index >= end)) this.#zoomAround(index, end - first);
    this.#draw();
  }

  /** @returns {[number, number]} */
  #range() {
    return this.#zoom ?? [0, this.#bars.length];
  }

  #pinnedIndex() {
    const pinned = this.#pinned;
    return pinned === null ? -1 : this.#bars.findIndex((bar) => bar.last.request >= pinned);
  }

  /** @type {(pixel: number) => number} */
  #indexAt(pixel) {
    const [first, end] = this.#range();
    return Math.min(Math.max(first + Math.floor((pixel - this.#plot.left) / this.#plot.slot), first), end - 1);
  }

  /** @type {(centre: number, size: number) => void} */
  #zoomAround(centre, size) {
    const count = Math.max(Math.round(size), MIN_ZOOM_BARS);
    const first = Math.max(Math.min(Math.ceil(centre - count / 2), this.#bars.length - count), 0);
    this.#zoom = count < this.#bars.length ? [first, first + count] : null;
    this.#draw();
  }

  #draw() {
    const [[first, end], { clientWidth: width, clientHeight: height }] = [this.#range(), this.#chart];
    const modes = choice({ "": words.byRequest, turn: words.byTurn }, this.#byTurn ? "turn" : "", (by) =>
      setQuery({ by }),
    );
    fill(
      this.#head,
      heading(words.history, this.#zoom && button(words.zoomOut, () => this.#zoomAround(0, Infinity)), modes),
    );
    fill(this.#hint, end === 0 ? words.noRequests : `${this.#byTurn ? words.turnHint : ""} ${words.chartHint}`);
    const state = [first, end, width, height].join();
    if (width > 0 && state !== this.#drawn) {
      const { layers, plot } = drawBars(this.#bars.slice(first, end), width, height);
      this.#layers.replaceChildren(...(end > 0 ? layers : []));
      [this.#plot, this.#drawn] = [plot, state];
    }
    const current = this.#bars.at(this.#pinnedIndex());
    this.#chart.ariaValueMax = String(this.#requests.length);
    this.#chart.ariaValueNow = String(this.#pinned ?? this.#requests.length);
    this.#chart.ariaValueText = current ? barTitle(current, this.#byTurn) : words.noRequests;
    this.#point(this.#pointerAt);
  }

  /** Draws what lies over the bars, for a pointer at this pixel. @type {(pixel: number | null) => void} */
  #point(pixel) {
    this.#pointerAt = pixel;
    if (pixel === null) this.#dragFrom = null;
    const [{ left, slot, top, bottom }, [first, end]] = [this.#plot, this.#range()];
    /** @type {(style: string, from: number, to: number) => SVGElement | false} */
    const band = (style, from, to) => {
      const [x, width] = [left + (Math.min(from, to) - first) * slot, (Math.abs(to - from) + 1) * slot];
      const spare = Math.max(3 - width, 0);
      const box = {
        class: style,
        x: x - spare / 2,
        width: width + spare,
        y: top - 2,
        height: bottom - top + 3,
        rx: 1.5,
      };
      return from >= first && from < end && svg("rect", box);
    };
    const [hovered, pinned] = [pixel === null ? -1 : this.#indexAt(pixel), this.#pinnedIndex()];
    const dragged = this.#dragFrom === null ? hovered : this.#indexAt(this.#dragFrom);
    fill(this.#overlay, band("hovered", hovered, dragged), band("pinned", pinned, pinned));

    this.#tip.hidden = hovered < 0;
    if (pixel === null || hovered < 0 || !this.#currency) return;
    fill(this.#tip, ...barSummary(this.#bars[hovered], this.#byTurn, this.#currency));
    const { offsetWidth: width } = this.#tip;
    const fitsRight = pixel + 16 + width <= this.#chart.clientWidth;
    this.#tip.style.left = `${Math.max(fitsRight ? pixel + 16 : pixel - 16 - width, 0)}px`;
  }

  /** @type {(pixel: number) => void} */
  #release(pixel) {
    const from = this.#dragFrom;
    this.#dragFrom = null;
    if (from === null || this.#bars.length === 0) return;
    const [start, end] = [this.#indexAt(from), this.#indexAt(pixel)];
    if (Math.abs(pixel - from) >= MIN_DRAG_PIXELS) this.#zoomAround((start + end) / 2, Math.abs(end - start) + 1);
    else this.#pin(end === this.#pinnedIndex() ? null : this.#bars[end].last.request);
  }

  /** @type {(event: KeyboardEvent) => void} */
  #press(event) {
    const [last, [first, end], pinned] = [this.#bars.length - 1, this.#range(), this.#pinnedIndex()];
    if (last < 0 || event.ctrlKey || event.metaKey || event.altKey) return;
    const here = pinned < 0 ? last : pinned;
    /** @type {Record<string, number | undefined>} */
    const moves = {
      ArrowLeft: here - 1,
      ArrowRight: here + 1,
      PageUp: here - 10,
      PageDown: here + 10,
      Home: 0,
      End: last,
      Enter: here,
    };
    /** @type {Record<string, number | undefined>} */
    const zooms = { "+": 0.5, "=": 0.5, "-": 2 };
    const [target, factor] = [moves[event.key], zooms[event.key]];
    if (target !== undefined) this.#pin(this.#bars[Math.min(Math.max(target, 0), last)].last.request);
    else if (factor !== undefined) this.#zoomAround(here, (end - first) * factor);
    else return;
    event.preventDefault();
  }
}
