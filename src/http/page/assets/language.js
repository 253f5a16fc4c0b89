// Picks the first of the browser's languages that the page speaks.

import { english } from "./words-en.js";
import { chinese } from "./words-zh.js";

const preferred = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";
const isChinese = /^zh/i.test(preferred);

export const language = isChinese ? "zh-CN" : "en";
export const words = isChinese ? chinese : english;

/** A value of the exporter's vocabularies, in the reader's language. @type {(value: string) => string} */
export const term = (value) => new Map(Object.entries(words.terms)).get(value) ?? value;
