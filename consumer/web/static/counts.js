// Sketches that name no keys. The values on show are those that the sketch's type declares.

import { alertBadge, inGroup } from "./alerts.js";
import { chart, plot, spanOf } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, groupId, groupName, isSampled, marked, percent, quantileName } from "./format.js";
import { emptyState } from "./frame.js";
import { linkTo } from "./place.js";
import { declaredTiles, tile, tiles, valueText, volumeTile } from "./tiles.js";

function margin(result) {
  if (isSampled(result)) return `${percent(result.sampled_ratio)} read`;
  return result.error != null && (result.error ? `± ${percent(result.error)}` : "exact");
}

function newKeysNote(result, { history_seconds: history }) {
  if (result.new_keys != null) return `unseen in the ${duration(history)} before`;
  if (result.saturated) return "too many keys to tell; raise capacity";
  if (result.partial) return "mixed with other groups; raise max_groups";
  return `waiting for ${duration(history)} of history`;
}

// Optional touches: the headline's note, notes for the other tiles, and a derived tile.
const TOUCHES = {
  cardinality: {
    beside: (result) =>
      tile("Records per key", count(result.volume / (result.estimate || 1)), "on average"),
  },
  membership: {
    note: newKeysNote,
    notes: (result) => ({ estimate: `${percent(result.false_positive_rate)} of unseen keys pass for seen` }),
  },
  duplicates: {
    beside: (result) => tile("Repeats", count(Math.round(result.ratio * result.volume))),
  },
};

/** Returns a table of the groups, below the tiles and charts of the group that is chosen. */
export function counts(place, results, { history, max_groups: charted }, alerts) {
  const { sketch } = place;
  if (!sketch.tiles.length) return tiles(volumeTile(place, { volume: results.reduce((sum, r) => sum + r.volume, 0) }));
  const columns = columnsOf(sketch.tiles[0], results, history);
  const span = spanOf(history);
  if (!sketch.by.length) return details(place, results[0], columns, span);
  const chosen = results.find(({ labels }) => groupId(labels) === place.group);
  const isCharted = results.indexOf(chosen) < charted;
  return [
    chosen && [h("h2.chosen", h("bdi", groupName(chosen.labels))), details(place, chosen, columns, isCharted && span)],
    place.group && !chosen && emptyState("This group is not in this window", h("bdi", place.group)),
    groupTable(place, results, columns, span, alerts),
    results.length > charted && h("p.skips.quiet", `Only the ${charted} groups with the most records are charted.`),
  ];
}

/** Returns the headline's columns: one for each quantile in ascending order, or else just one. */
function columnsOf(headline, results, history) {
  const trails = new Map(history.map((trail) => [groupId(trail.labels), trail.points]));
  const format = (number) => valueText(headline, number);
  const column = (title, value, labels) => ({
    title,
    value,
    format,
    text: (result) => marked(result, format(value(result))),
    range: (result) => sampledRange(result, labels?.quantile),
    points: (result) => trails.get(groupId({ ...result.labels, ...labels })) ?? [],
  });
  if (!headline.label) return [column(headline.title, (result) => result[headline.member])];
  const names = new Set(results.flatMap((result) => Object.keys(result[headline.member] ?? {})));
  const title = (name) => (headline.label === "quantile" ? quantileName(name) : `${headline.label} ${name}`);
  return [...names]
    .sort((a, b) => a - b)
    .map((name) => column(title(name), (result) => result[headline.member]?.[name], { [headline.label]: name }));
}

/** Returns a sampled quantile's confidence bounds, of which a small sample may lack either. */
function sampledRange(result, quantile) {
  const [least, most] = [result.lower_bounds?.[quantile], result.upper_bounds?.[quantile]];
  if (least == null) return most == null ? null : `at most ${count(most)}`;
  return most == null ? `at least ${count(least)}` : `${count(least)} to ${count(most)}`;
}

function details(place, result, columns, span) {
  const { note = margin, notes, beside } = TOUCHES[place.sketch.type] ?? {};
  const course = ({ title, points, format }) =>
    h("section.card", h("h2", `${title}, lately`), chart(points(result), span, format));
  return [
    tiles(
      columns.map(({ title, text, range }) => tile(title, text(result), range(result) ?? note(result, place.sketch))),
      declaredTiles(place.sketch.tiles.slice(1), result, notes?.(result)),
      beside?.(result),
      volumeTile(place, result),
    ),
    span && h("div.charts", columns.map(course)),
  ];
}

/** Returns a row for each group, with the highest value of the last column first. */
function groupTable(place, results, columns, span, alerts) {
  const { note = margin } = TOUCHES[place.sketch.type] ?? {};
  const last = columns.at(-1);
  const rank = (result) => last.value(result) ?? -Number.MAX_VALUE;
  const notes = new Set(results.map((result) => note(result, place.sketch)));
  const row = (result) => {
    const id = groupId(result.labels);
    const link = { href: linkTo(place, { group: id }), "data-id": id, "aria-current": id === place.group && "true" };
    return h(
      "tr",
      { "data-row": id },
      h(
        "td.name",
        h(
          "div.badges",
          h("a.key", link, h("bdi", groupName(result.labels))),
          result.partial && h("span.badge", "partial"),
          inGroup(alerts, result).map(alertBadge),
        ),
        notes.size > 1 && h("small.quiet", note(result, place.sketch)),
      ),
      h("td.trend", plot(last.points(result), span)),
      columns.map(({ text, range }) => h("td.number", { title: range(result) }, text(result))),
      h("td.number.quiet", marked(result, count(result.volume))),
    );
  };
  return h(
    "section.card",
    h("header", h("h2", `Highest ${last.title.toLowerCase()} first`), notes.size === 1 && h("p.legend", [...notes])),
    h(
      "table.groups",
      h(
        "thead",
        h(
          "tr",
          h("th", place.sketch.by.join(" · ")),
          h("th.trend", `${last.title}, lately`),
          [...columns.map(({ title }) => title), "Records"].map((title) => h("th.number", title)),
        ),
      ),
      h("tbody", { "data-list": JSON.stringify(place.filter) }, [...results].sort((a, b) => rank(b) - rank(a)).map(row)),
    ),
  );
}
