// The console's only source of data. The key stays in this origin's storage, so no other site or port is sent it.

import { h, toast } from "./dom.js";
import { href } from "./places.js";

const KEY = "tracegrade.key";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function keepKey(key, isRemembered) {
  for (const storage of [localStorage, sessionStorage]) storage.removeItem(KEY);
  if (key) (isRemembered ? localStorage : sessionStorage).setItem(KEY, key);
}

// The API's errors are clauses, for programs to quote.
function sentence(clause) {
  const text = clause
    .replace(/^expected JSON of the form .*?; /, "")
    .replace(/^no such/, "there is no such")
    .replace(/^([a-z_]+): (.)/, (_, name, first) => `the value of “${name}” cannot be used: ${first.toLowerCase()}`)
    .replace(/^[a-z](?=[a-z]*[ ,])/, (first) => first.toUpperCase());
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

async function send(route, parameters, body) {
  const key = sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY);
  const headers = { ...(key && { Authorization: `Bearer ${key}` }), ...(body && { "Content-Type": "application/json" }) };
  const options = { method: body ? "POST" : "GET", headers, body: body && JSON.stringify(body), cache: "no-store" };
  const reply = await fetch(href(`/api/v1/${route}`, parameters), options).catch(() => {
    throw new Refusal(0, "The service does not answer.");
  });
  if (reply.ok) return reply;
  const answer = await reply.json().catch(() => ({}));
  if (reply.status === 401 && route !== "caller") dispatchEvent(new Event("keyrefused"));
  throw new Refusal(reply.status, sentence(typeof answer.detail === "string" ? answer.detail : `the service answered HTTP ${reply.status}`));
}

// An integer that a double would round stays as its digits.
function exact(_, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? context.source : value;
}

export const get = async (route, parameters) => (await send(route, parameters)).json();

export async function getPage(route, parameters) {
  const reply = await send(route, parameters);
  return { rows: await reply.json(), next: reply.headers.get("Next-Cursor") };
}

export const post = async (route, body) => JSON.parse(await (await send(route, {}, body)).text(), exact);

export async function download(route, parameters, body) {
  try {
    const url = URL.createObjectURL(await (await send(route, parameters, body)).blob());
    h("a", { href: url, download: route }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  } catch (error) {
    toast(`Nothing was saved. ${error.message}`);
  }
}
