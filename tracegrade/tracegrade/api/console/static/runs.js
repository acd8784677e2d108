import { download, get } from "./api.js";
import { h } from "./dom.js";
import { chosen, filterBar, rangePicker } from "./filters.js";
import { duration, shortId, utc, when } from "./format.js";
import { badge, button, clipped, heading, link, mono, muted, pager, primary, redrawn, table } from "./parts.js";
import { changed, current, href, remember, runUrl } from "./places.js";

const STATUSES = ["FAIL", "INCONCLUSIVE", "PENDING", "PASS"];

export async function runs() {
  const filters = chosen();
  const { cursor, live } = current();
  const body = h("section.card", { "aria-label": "Runs" });
  const nothing = filters.any_id ? "No run has that id. Only run and trace ids may be cut short." : "No run matches.";
  const refresh = redrawn(
    body,
    () => get("runs", { ...filters, cursor }),
    (page) => [runTable(page.runs, nothing, filters.code ?? filters.waived), pager(page.next_cursor)],
  );
  await refresh();
  const pause = ({ target }) => remember({ live: target.checked ? null : "off" });
  const isLive = h("input", { type: "checkbox", checked: live !== "off", onchange: pause });
  const tab = (status) => {
    const isChosen = status === (filters.status?.toUpperCase() ?? null);
    return h("a", { href: changed({ status }), "aria-current": isChosen && "true" }, status ?? "All");
  };
  return {
    content: [
      heading(
        "Runs",
        !cursor && h("label.inline", {}, isLive, "Live"),
        rangePicker(),
        button("Export CSV", () => download("runs.csv", filters)),
      ),
      filterBar({ before: h("nav.segments", { "aria-label": "Verdict" }, [null, ...STATUSES].map(tab)) }),
      body,
    ],
    refresh: async () => !cursor && isLive.checked && refresh(),
  };
}

// The run says whose conversation is meant, where several users have its id.
export const conversationUrl = (run) => href("/conversation", { id: run.conversation_id, tenant_id: run.tenant_id, run: run.run_id });

export function runTable(rows, nothing, code) {
  const filter = (name, value) => value && link(changed({ [name]: value }), clipped(value));
  const conversation = (run) => run.conversation_id && h("small", { title: "Conversation" }, link(conversationUrl(run), clipped(run.conversation_id)));
  const open = (run) => runUrl(run.run_id, { finding: [...run.finding_codes, ...run.waived_codes].includes(code) ? code : null });
  const made = table(
    [
      ["Verdict", (run) => primary(open(run), badge(run.status))],
      ["Why", (run) => why(run, code), "wide"],
      ["Request", (run) => clipped(run.request), "half"],
      ["Tenant", (run) => [filter("tenant_id", run.tenant_id), h("small", {}, clipped(run.user_id))], "name"],
      ["Agent", (run) => [filter("agent", run.agent), h("small", {}, clipped(run.agent_version))], "name"],
      ["Arrived, UTC", (run) => [when(run.received_at), h("small", {}, `took ${duration(run.duration_ms)}`)]],
      ["Run", (run) => [mono(clipped(shortId(run.run_id))), conversation(run)], "name"],
    ],
    rows,
    nothing,
  );
  return h("div.run-table", {}, made);
}

function why(run, wanted) {
  const isOpen = ["PENDING", "INCONCLUSIVE"].includes(run.status);
  const found = isOpen ? run.gap_codes : [...run.finding_codes, ...run.waived_codes];
  const [first, ...more] = new Set(wanted ? [wanted, ...found] : found);
  if (!first) return muted(run.outcome.replace("_", " "));
  const isWaived = run.waived_codes.includes(first) && !run.finding_codes.includes(first);
  const lead = isWaived ? "Waived: " : { PENDING: `Waiting until ${utc(run.settles_at).slice(11)}: `, PASS: "Warning: " }[run.status];
  const codes = h("span.clipped", { title: [first, ...more].join("\n") }, muted(lead), mono(first));
  if (more.length) codes.append(muted(` +${more.length}`));
  return [codes, h("small", {}, clipped(run.reason))];
}
