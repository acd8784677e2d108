// Numbers and times as people read them. Times are UTC, as in SQL and in the logs.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en-US");
// Cents at least, and four significant digits of a small amount.
export const money = (value) =>
  value.toLocaleString("en-US", Math.abs(value) < 1 && value ? { maximumSignificantDigits: 4 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 }).replace(/\.\d$/, "$&0");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name.replaceAll("_", " ");
export const utc = (time) => new Date(time).toISOString().slice(0, 19).replace("T", " ");
export const shortId = (id) => id.replace(/([0-9a-f]{10})[0-9a-f]{22}$/, "$1");

export function percent(part, whole) {
  if (!whole) return "–";
  const share = (100 * part) / whole;
  if (share > 0 && share < 0.1) return "<0.1%";
  if (share < 100 && share > 99.9) return ">99.9%";
  return `${Number(share.toFixed(1))}%`;
}

export function duration(ms) {
  const units = [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3]];
  const [unit, size] = units.find(([, length]) => ms >= length) ?? ["ms", 1];
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

export function ago(time) {
  const age = Date.now() - new Date(time);
  return age < 6e4 ? "just now" : `${duration(age < 36e5 ? age - (age % 6e4) : age)} ago`;
}

export function when(time) {
  return time ? h("time", { datetime: time, title: `${utc(time)} UTC, ${ago(time)}` }, utc(time).slice(5)) : "–";
}
