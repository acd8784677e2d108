// The frame: navigation, sign-in, and which page is shown.

import { alerts } from "./alerts.js";
import { get, keepKey, Refusal } from "./api.js";
import { blastRadius } from "./blast-radius.js";
import { calibration } from "./calibration.js";
import { compare } from "./compare.js";
import { conversation } from "./conversation.js";
import { fill, h, toast } from "./dom.js";
import { unreconciled } from "./effects.js";
import { forgetDrafts } from "./marks.js";
import { overview } from "./overview.js";
import { button, muted, problem } from "./parts.js";
import { go, href } from "./places.js";
import { progressIn, restore } from "./progress.js";
import { report } from "./report.js";
import { review } from "./review.js";
import { forgetQueue } from "./review-queue.js";
import { rules } from "./rules.js";
import { run } from "./run.js";
import { runs } from "./runs.js";
import { signIn } from "./sign-in.js";
import { sql } from "./sql.js";

// A page gives its content, and may give `refresh` to be kept live.
const PAGES = {
  "/": { title: "Overview", draw: overview },
  "/runs": { title: "Runs", draw: runs },
  "/run": { title: "Run", draw: run, under: "/runs" },
  "/conversation": { title: "Conversation", draw: conversation, under: "/runs" },
  "/blast-radius": { title: "Blast radius", draw: blastRadius },
  "/unreconciled": { title: "Unreconciled", draw: unreconciled },
  "/alerts": { title: "Alerts", draw: alerts, spansTenants: true },
  "/rules": { title: "Rules", draw: rules },
  "/review": { title: "Review", draw: review },
  "/calibration": { title: "Calibration", draw: calibration },
  "/report": { title: "Report", draw: report },
  "/compare": { title: "Compare", draw: compare },
  "/sql": { title: "SQL", draw: sql },
};
const THEME = "tracegrade.theme";
const LIVE_MS = 3000;
const LATE_CONTENT_MS = 5000;
const MOST_REMEMBERED = 50;

const main = document.getElementById("main");
const root = document.documentElement;
let caller;
let visits = 0;
let shownPath;
let shownEntry;
const progressByEntry = new Map();

function switchTheme() {
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.setItem(THEME, (root.dataset.theme = isDark ? "light" : "dark"));
}

// Nothing that one key has read stays for the next.
function startAfresh() {
  caller = shownEntry = undefined;
  progressByEntry.clear();
  forgetDrafts();
  forgetQueue();
  fill(main);
  show();
}

function signOut() {
  keepKey(null);
  startAfresh();
}

// A key can be revoked at any time, and another tab can change the one that this browser keeps.
async function checkCaller() {
  if (document.hidden) return;
  const before = caller;
  const now = await get("caller").catch((error) => ([401, 403].includes(error.status) ? undefined : before));
  if (caller === before && JSON.stringify(now) !== JSON.stringify(before) && !main.ariaBusy) startAfresh();
}

function drawBar(path) {
  const listed = Object.entries(PAGES).filter(([, page]) => !page.under && !(page.spansTenants && caller?.tenant));
  const tabs = listed.map(([url, { title }]) => h("a", { href: url, "aria-current": url === path && "page" }, title));
  const placeholder = "Run, conversation or any other id";
  const box = h("input", { id: "search", type: "search", "aria-label": "Search by any id", placeholder });
  const search = (event) => {
    event.preventDefault();
    if (box.value.trim()) go(href("/runs", { any_id: box.value.trim() }));
  };
  fill(
    document.getElementById("bar"),
    h("a.brand", { href: "/" }, h("img", { src: "/static/icon.svg", alt: "" }), "tracegrade"),
    h("nav", { "aria-label": "Main" }, caller && tabs),
    caller && h("form", { role: "search", onsubmit: search }, box, h("kbd", { "aria-hidden": "true" }, "/")),
    caller?.name && [muted([caller.name, caller.tenant].filter(Boolean).join(" · ")), button("Sign out", signOut)],
    button("◐", switchTheme, { "aria-label": "Switch between light and dark", title: "Light or dark" }),
  );
}

function setTitle({ title }) {
  document.title = `${(typeof title === "function" ? title() : title) ?? PAGES[location.pathname].title} · tracegrade`;
}

// A slow answer is asked for less often, so that open consoles do not weigh on a large store.
async function keepLive(view, visit) {
  for (let spent = 0; ; ) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(LIVE_MS, 10 * spent)));
    if (visit !== visits) return;
    if (document.hidden) continue;
    const began = performance.now();
    await view.refresh().catch((error) => error.status !== 401 && toast(`This page is not up to date. ${error.message}`));
    if (visit === visits) setTitle(view);
    spent = performance.now() - began;
  }
}

// Parts of a page load by themselves, so this goes on for a while, until the reader takes over.
function comeBack(progress, visit) {
  const observer = new MutationObserver(() => visit === visits && restore(main, progress));
  restore(main, progress);
  observer.observe(main, { childList: true, subtree: true });
  const signal = AbortSignal.timeout(LATE_CONTENT_MS);
  signal.onabort = () => observer.disconnect();
  for (const kind of ["wheel", "pointerdown", "keydown"]) addEventListener(kind, signal.onabort, { signal, capture: true });
}

function leave() {
  if (shownEntry) progressByEntry.set(shownEntry, progressIn(main));
  if (progressByEntry.size > MOST_REMEMBERED) progressByEntry.delete(progressByEntry.keys().next().value);
  shownEntry = undefined;
}

async function show() {
  const visit = ++visits;
  const path = location.pathname;
  const page = PAGES[path];
  const focusedId = path === shownPath && document.activeElement.id;
  const entry = history.state ?? Math.random();
  history.replaceState(entry, "");
  leave();
  let view;
  main.setAttribute("aria-busy", "true");
  try {
    caller ??= await get("caller");
    view = await page.draw(caller);
  } catch (error) {
    if (error.status === 401) caller = undefined;
    const isLockedOut = !caller && [401, 403].includes(error.status);
    const cause = error instanceof Refusal ? error : { message: `This page could not be drawn (${error.message}).` };
    view = isLockedOut ? { title: "Sign in", content: signIn(startAfresh) } : { content: [problem(cause), button("Try again", show)] };
  }
  if (visit !== visits) return;
  setTitle(view);
  drawBar(page.under ?? path);
  fill(main, view.content);
  main.removeAttribute("aria-busy");
  if (shownPath && !focusedId) scrollTo(0, 0);
  const focus = (focusedId && document.getElementById(focusedId)) || main.querySelector("[autofocus]");
  (focus ?? (shownPath ? main : null))?.focus({ preventScroll: true });
  [shownPath, shownEntry] = [path, entry];
  if (progressByEntry.has(entry)) comeBack(progressByEntry.get(entry), visit);
  if (view.refresh) keepLive(view, visit);
}

// It adds nothing to the history, or Back would stay on this page.
document.querySelector(".skip").addEventListener("click", (event) => {
  event.preventDefault();
  main.focus();
});
addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='/']");
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(target.href);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
});
addEventListener("popstate", show);
for (const kind of ["keyrefused", "storage", "visibilitychange"]) addEventListener(kind, checkCaller);
setInterval(checkCaller, LIVE_MS);
history.scrollRestoration = "manual";
if (localStorage.getItem(THEME)) root.dataset.theme = localStorage.getItem(THEME);
show();
