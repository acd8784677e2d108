// The service's sentences, in which backticks mark names and commands.

import { h } from "./dom.js";

export const quoting = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
// A finding's code, which may wrap between its words.
export const codeName = (code) => h("span.mono", {}, code.split(/(?<=[._])/).map((part) => [part, h("wbr")]));
export const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());
