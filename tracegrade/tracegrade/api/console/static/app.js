// The frame: navigation, sign-in, and which page is shown.

import { alerts } from "./alerts.js";
import { get, keepKey } from "./api.js";
import { blastRadius } from "./blast-radius.js";
import { calibration } from "./calibration.js";
import { compare } from "./compare.js";
import { conversation } from "./conversation.js";
import { fill, h, toast } from "./dom.js";
import { unreconciled } from "./effects.js";
import { overview } from "./overview.js";
import { button, muted, problem } from "./parts.js";
import { go, href } from "./places.js";
import { report } from "./report.js";
import { review } from "./review.js";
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

const main = document.getElementById("main");
const root = document.documentElement;
let caller;
let visits = 0;
let shownPath;

function switchTheme() {
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.setItem(THEME, (root.dataset.theme = isDark ? "light" : "dark"));
}

function signOut() {
  keepKey(null);
  caller = undefined;
  show();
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

// A slow answer is asked for less often, so that open consoles do not weigh on a large store.
async function keepLive(refresh, visit) {
  for (let spent = 0; ; ) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(LIVE_MS, 10 * spent)));
    if (visit !== visits) return;
    if (document.hidden) continue;
    const began = performance.now();
    await refresh().catch((error) => (error.status === 401 ? signOut() : toast(`Not up to date. ${error.message}`)));
    spent = performance.now() - began;
  }
}

async function show() {
  const visit = ++visits;
  const path = location.pathname;
  const page = PAGES[path];
  const focusedId = path === shownPath && document.activeElement.id;
  let view;
  main.setAttribute("aria-busy", "true");
  try {
    caller ??= await get("caller");
    view = await page.draw(caller);
  } catch (error) {
    if (error.status === 401) caller = undefined;
    const isLockedOut = !caller && [401, 403].includes(error.status);
    view = { content: isLockedOut ? signIn(show) : [problem(error), button("Try again", show)] };
  }
  if (visit !== visits) return;
  document.title = `${view.title ?? page.title} · tracegrade`;
  drawBar(page.under ?? path);
  fill(main, view.content);
  main.removeAttribute("aria-busy");
  if (shownPath && !focusedId) scrollTo(0, 0);
  const focus = (focusedId && document.getElementById(focusedId)) || main.querySelector("[autofocus]");
  (focus ?? (shownPath ? main : null))?.focus({ preventScroll: true });
  shownPath = path;
  if (view.refresh) keepLive(view.refresh, visit);
}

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
addEventListener("popstate", () => location.hash === "#main" || show());
if (localStorage.getItem(THEME)) root.dataset.theme = localStorage.getItem(THEME);
show();
