// Sketches that name no keys. The figures on show are those that the sketch's type declares.

import { chart, spanOf } from "./chart.js";
import { h } from "./dom.js";
import { count, duration, groupId, groupName, percent, records } from "./format.js";
import { declaredTiles, figureText, tile, tiles, volumeTile } from "./tiles.js";

const margin = ({ error }) => error != null && (error ? `± ${percent(error)}` : "exact");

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
    notes: (result) => ({ estimate: `${percent(result.false_positive_rate)} false positives` }),
  },
  duplicates: {
    beside: (result) => tile("Repeats", count(Math.round(result.ratio * result.volume))),
  },
};

export function counts(place, results, { history, max_groups: charted }) {
  const { sketch } = place;
  const [headline, ...others] = sketch.tiles;
  if (!headline) return [tiles(volumeTile(place, results.reduce((sum, r) => sum + r.volume, 0)))];
  const { note = margin, notes, beside } = TOUCHES[sketch.type] ?? {};
  const trails = new Map(history.map((trail) => [groupId(trail.labels), trail.points]));
  const text = (value) => figureText(headline, value);
  const span = spanOf(history);
  const course = (labels) => chart(trails.get(groupId(labels)) ?? [], span, text);

  if (!sketch.by.length && !headline.label) {
    const [result] = results;
    return [
      tiles(
        tile(headline.title, text(result[headline.member]), note(result, sketch)),
        declaredTiles(others, result, notes?.(result)),
        beside?.(result),
        volumeTile(place, result.volume),
      ),
      h("section.card", h("header", h("h2", `${headline.title}, lately`)), course({})),
    ];
  }
  const card = (result, rank, value, own) =>
    h(
      "div.card.tile.group",
      h(
        "dt",
        h("bdi", [groupName(result.labels), own && `${headline.label} ${own}`].filter(Boolean).join(" · ")),
        result.partial && h("span.badge", "partial"),
      ),
      h("dd.value", text(value)),
      h("dd.quiet", [note(result, sketch), records(result.volume)].filter(Boolean).join(" · ")),
      rank < charted && h("dd.course", course(own ? { ...result.labels, own } : result.labels)),
    );
  const cards = (result, rank) =>
    headline.label
      ? Object.entries(result[headline.member] ?? {})
          .sort(([a], [b]) => a - b)
          .map(([own, value]) => card(result, rank, value, own))
      : card(result, rank, result[headline.member]);
  return [
    sketch.by.length > 0 && h("h2", `${headline.title} by ${sketch.by.join(" and ")}`),
    results.length > charted && h("p.quiet", `Only the ${charted} groups with the most records are charted.`),
    h("dl.groups", results.map(cards)),
  ];
}
