// Numbers, times and names, written as the terminal writes them.

import { language, words } from "./language.js";

export const UNKNOWN = "–";

const whole = new Intl.NumberFormat(language);
const relative = new Intl.RelativeTimeFormat(language, { style: "narrow" });
/** @type {Intl.DateTimeFormatOptions} */
const CLOCK = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const clock = new Intl.DateTimeFormat(language, CLOCK);
const dated = new Intl.DateTimeFormat(language, { month: "short", day: "numeric", ...CLOCK });

/** @type {(value: number | null) => string} */
export const count = (value) => (value === null ? UNKNOWN : whole.format(value));

/** Three significant digits: 950, 12.3k, 678k, 1.20M. @type {(value: number | null) => string} */
export function tokens(value) {
  if (value === null) return UNKNOWN;
  if (value < 0) return `−${tokens(-value)}`;
  if (value < 1000) return String(Math.round(value));
  let [scaled, unit] = [value / 1000, 0];
  while (scaled >= 999.5 && unit < 3) [scaled, unit] = [scaled / 1000, unit + 1];
  return scaled.toFixed(Number(scaled < 99.95) + Number(scaled < 9.995)) + "kMGT"[unit];
}

/** @type {(change: number) => string} */
export const signed = (change) => (change > 0 ? "+" : "") + tokens(change);

/** @type {(part: number, all: number) => string} */
export function percent(part, all) {
  if (!all || part < 0) return UNKNOWN;
  return part > 0 && part / all < 0.005 ? "<1%" : `${Math.round((100 * part) / all)}%`;
}

/** @type {(ms: number | null) => string} */
export const duration = (ms) => (ms === null ? UNKNOWN : ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);

/** With its date, unless that is today. @type {(ms: number) => string} */
export const time = (ms) => (new Date(ms).toDateString() === new Date().toDateString() ? clock : dated).format(ms);

/** @type {(ms: number) => string} */
export function age(ms) {
  const minutes = Math.floor((Date.now() - ms) / 60_000);
  if (minutes < 1) return words.justNow;
  if (minutes < 60) return relative.format(-minutes, "minute");
  const hours = Math.floor(minutes / 60);
  return hours < 48 ? relative.format(-hours, "hour") : relative.format(-Math.floor(hours / 24), "day");
}

/** The start of its UUID, if that is all that an id has. @type {(id: string) => string} */
export const shortId = (id) => /^(?:session-)?([0-9a-f]{8})-[0-9a-f-]{27}$/i.exec(id)?.[1] ?? id;

/** One word for a POSIX shell. @type {(text: string) => string} */
export const shellWord = (text) => (/^[\w@.:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** The sum of what is known, or `null` if nothing is. @type {(values: (number | null)[]) => number | null} */
export const knownSum = (values) => values.reduce((sum, value) => (value === null ? sum : (sum ?? 0) + value), null);
