import { download, get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { button, card, empty, heading, link, muted, problem, table } from "./parts.js";
import { current, go, href, runUrl } from "./places.js";

const MOST_SHOWN = 1000;
const FIRST_QUERY = "SELECT status, count() AS runs\nFROM runs\nGROUP BY status\nORDER BY runs DESC";

export async function sql() {
  const { query, ready, ...values } = current();
  const [tables, queries, picked] = await Promise.all([
    get("tables"),
    get("queries"),
    ready && get(`queries/${encodeURIComponent(ready)}`, values),
  ]);
  const editor = h("textarea.mono", { id: "editor", "aria-label": "Query", spellcheck: "false", wrap: "off" });
  editor.value = picked?.sql ?? query ?? FIRST_QUERY;
  editor.rows = Math.min(Math.max(editor.value.split("\n").length + 1, 6), 18);
  const result = h("section.card.result", { "aria-label": "Result", "aria-live": "polite" });
  let asked = 0;

  async function execute() {
    const text = editor.value;
    const [request, began] = [++asked, performance.now()];
    fill(result, empty("Running…"));
    const shown = await post("sql?links=true", { query: text }).then((rows) => answer(rows, text, performance.now() - began), problem);
    if (request === asked) fill(result, shown);
  }
  // A ready query is filled in from its fields, until its text is edited.
  const form = picked ? parameters(picked, submit) : null;
  const isEdited = () => editor.value !== picked?.sql;
  editor.addEventListener("input", () => form?.toggleAttribute("hidden", isEdited()));
  function submit() {
    const typed = isEdited() ? null : [...new FormData(form)].map(([key, value]) => [key, value.trim()]);
    if (typed?.some(([key, value]) => value !== picked.parameters[key])) return refill(Object.fromEntries(typed));
    if (!typed) history.replaceState(history.state, "", href("/sql", { query: editor.value }));
    execute();
  }
  const refill = (typed) =>
    get(`queries/${picked.name}`, typed).then(() => go(href("/sql", { ready, ...typed })), (error) => fill(result, problem(error)));
  const insert = (text) => () => {
    editor.setRangeText(text, editor.selectionStart, editor.selectionEnd, "end");
    editor.dispatchEvent(new Event("input"));
    editor.focus();
  };
  for (const each of [editor, form]) each?.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && submit());
  if (picked?.parameters.key === "") fill(result, empty("Type a key, and press Run."));
  else execute();

  const choice = ({ name, title }) => h("a", { href: href("/sql", { ready: name }), "aria-current": name === ready && "true", title }, label(name));
  const column = ([name, type]) => button([h("span.mono", {}, name), muted(plainType(type))], insert(name), { title: type });
  const schema = Object.entries(tables).map(([name, columns]) =>
    h("details", {}, h("summary.mono", {}, name), h("div.menu", {}, Object.entries(columns).map(column))),
  );
  const tools = [form, muted("Ctrl+Enter"), button("Run", submit, { class: "strong" })];
  return {
    content: [
      heading("SQL"),
      h(
        "div.sql",
        {},
        h("div.stack", {}, card("Incident queries", h("nav.menu", {}, queries.map(choice))), card("Schema", schema)),
        h("div.stack", {}, card(picked?.title ?? "Read-only ClickHouse SQL", editor, tools), result),
      ),
    ],
  };
}

const label = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("-", " ");
const plainType = (type) => type.replace(/^(LowCardinality|Nullable)\(/, "").replace(/\W.*/, "");

function parameters({ parameters: values }, submit) {
  const fields = Object.entries(values).map(([key, value]) => h("label.inline", {}, key, h("input", { id: `parameter-${key}`, name: key, value })));
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h("form.inline", { onsubmit }, fields);
}

function answer({ columns, rows, run_id_columns }, query, ms) {
  const cell = (index, value) => {
    if (value === null) return muted("NULL");
    const hasRuns = run_id_columns.includes(index) || columns[index] === "run_id";
    if (hasRuns && [value].flat().every((id) => typeof id === "string")) return h("span.ids", {}, [value].flat().map((id) => id && link(runUrl(id), id)));
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return h("span", { title: text.length > 60 && text }, text);
  };
  const kind = (index) => (typeof rows[0]?.[index] === "number" ? "number" : null);
  const cut = rows.length > MOST_SHOWN ? `; the first ${number(MOST_SHOWN)} are shown` : "";
  const summary = muted(`${counted(rows.length, "row")} in ${duration(ms)}${cut}`);
  return [
    h("header", {}, summary, button("Export CSV", () => download("sql.csv", {}, { query }))),
    table(columns.map((name, index) => [name, (row) => cell(index, row[index]), kind(index)]), rows.slice(0, MOST_SHOWN), "No rows."),
  ];
}
