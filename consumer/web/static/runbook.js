// The manual's runbook, which the service carries so that an alert's advice is at hand.

import { get } from "./api.js";
import { h } from "./dom.js";

let markdown;

/** Returns the section under the heading that has this anchor. */
export async function runbookEntry(anchor) {
  markdown ??= await (await get("page/runbook.txt")).text();
  const section = markdown.split(/^## /m).find((each) => each.toLowerCase().startsWith(`${anchor}\n`)) ?? "";
  return section.trim().split("\n\n").slice(1).map(block);
}

/** Builds a paragraph, list, table or listing, which is all the Markdown that the runbook uses. */
function block(text) {
  const lines = text.split("\n");
  if (text.startsWith("```")) return h("p", h("code", lines.slice(1, -1).join("\n")));
  if (text.startsWith("|")) {
    const row = (line, cell) => h("tr", line.split(/(?<!\\)\|/).slice(1, -1).map((each) => h(cell, inline(each))));
    return h("table", row(lines[0], "th"), lines.slice(2).map((line) => row(line, "td")));
  }
  const [lead, ...items] = text.split(/^(?:\d+\.|-) /m);
  const list = h(/^\d+\. /m.test(text) ? "ol" : "ul", items.map((item) => h("li", inline(item))));
  return [lead && h("p", inline(lead)), items.length > 0 && list];
}

/** Links lead to other pages of the manual, which the service lacks, so only their text stays. */
function inline(text) {
  const plain = text.replace(/\[([^\]]+)\]\([^)]+\)/g, "$1").replaceAll("**", "").replace(/\s+/g, " ");
  return plain.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}
