// A table whose rows fold into labelled cells on a narrow screen, so that no column is out of sight.

import { h } from "./dom.js";
import { table } from "./parts.js";

export function stackedTable(columns, rows, nothing) {
  const element = h("div.stacked", {}, table(columns, rows, nothing));
  for (const cell of element.querySelectorAll("td")) cell.dataset.title = columns[cell.cellIndex][0];
  return element;
}
