// Top keys as bars, for the sketch types that name keys.

import { alertBadge, alertCount, inGroup } from "./alerts.js";
import { h, keyText } from "./dom.js";
import { count, duration, groupId, groupName, isSampled, marked, percent, roughly, shareText } from "./format.js";
import { emptyState } from "./frame.js";
import { keyHere, linkTo } from "./place.js";
import { declaredTiles, tile, tiles, valueText, volumeTile } from "./tiles.js";
import { unusual } from "./words.js";

export const MORE_KEYS = 100;

/** `followed` is this sketch's label for the key that is being followed. */
export function ranking(place, results, sketchAlerts, followed) {
  const result = place.group ? results.find(({ labels }) => groupId(labels) === place.group) : results[0];
  const choice = place.sketch.by.length > 0 && groupChoice(place, results, result, sketchAlerts);
  if (!result) {
    const all = h("a", { href: linkTo(place, { group: "" }) }, "Show the heaviest");
    return [choice, emptyState("This group is not in this window", h("bdi", place.group), all)];
  }
  const alerts = inGroup(sketchAlerts, result);
  return [
    choice,
    tiles(volumeTile(place, result), summary(place.sketch, result)),
    result.top.length ? table(place, result, alerts, followed) : noneStandsOut(place, result),
  ];
}

const keyLink = (place, key, isFollowed) =>
  h(
    "a.key",
    { href: linkTo(place, keyHere(place, key)), "data-id": `key ${key}`, "aria-current": isFollowed && "true" },
    keyText(key),
  );

function groupChoice(place, results, chosen, alerts) {
  const chip = (result) =>
    h(
      "a",
      {
        href: linkTo(place, { group: groupId(result.labels) }),
        "data-id": groupId(result.labels),
        "aria-current": result === chosen && "true",
      },
      h("bdi", groupName(result.labels)),
      h("small", marked(result, roughly(result.volume)), result.partial && " · partial"),
      alertCount(inGroup(alerts, result)),
    );
  return h("div.chips", h("span.quiet", place.sketch.by.join(" · ")), results.map(chip));
}

/** Keys whose value is no share of the volume have an estimate, and no upper bound. */
export const hasShares = (sketch) => sketch.key_tiles?.some(({ member }) => member === "share_lower_bound");
const keyTitle = (sketch) => sketch.key_tiles?.[0]?.title ?? "Estimate";

function summary(sketch, result) {
  const { top: [first], error, floor } = result;
  if (sketch.type === "ratio") {
    const notes = { overall: error > 0 && "small keys' ratios may read low" };
    const worst = valueText(sketch.key_tiles[0], first?.estimate);
    return [tile("Top key's ratio", worst, first && h("bdi", first.key)), declaredTiles(sketch.tiles, result, notes)];
  }
  if (!hasShares(sketch)) {
    return [
      tile(`Most ${keyTitle(sketch).toLowerCase()}`, first ? count(first.estimate) : "–", first && h("bdi", first.key)),
      floor > 1
        ? tile("Keys are listed from", count(floor), "partners; those with fewer may be missed")
        : tile("Counts are", "Exact", "every key can be listed"),
    ];
  }
  return [
    tile("Top key's share", first ? shareText(result, first) : "–", first && h("bdi", first.key)),
    accuracyTile(result),
  ];
}

function accuracyTile(result) {
  const { error, volume, sampled_ratio: ratio } = result;
  if (isSampled(result)) return tile("Counts are", "Sampled", `from ${percent(ratio)} of the records`);
  if (!error) return tile("Counts are", "Exact", "for every key");
  return tile("Counts are", `Within ${roughly(error * volume)}`, "of each key's true count");
}

function table(place, result, alerts, followed) {
  const { top } = result;
  const scale = Math.max(...top.map((item) => item.upper_bound ?? item.estimate)) || 1;
  const isEstimate = !hasShares(place.sketch);
  const baseline = place.sketch.baseline_seconds;
  const hasBaseline = top.some((item) => item.baseline != null);
  const isRatio = place.sketch.type === "ratio";
  const columns = [place.sketch.weighted && !isRatio ? "Weight" : keyTitle(place.sketch)];
  if (!isEstimate || isRatio) columns.push(isRatio ? "Matching" : "Share");
  const name = (item) => [
    keyLink(place, item.key, item.key === followed),
    unusual(item) && h("span.badge", unusual(item)),
    alerts.filter(({ key }) => key === item.key).map(alertBadge),
  ];
  return h(
    "section.card",
    h(
      "header",
      h("h2", "Top keys"),
      h(
        "p.legend",
        h("span.sure", "at least"),
        h("span.maybe", isEstimate ? "estimate" : "at most"),
        baseline && (hasBaseline ? h("span.usual", `usual, over ${duration(baseline)}`) : "baseline still filling"),
      ),
    ),
    h(
      columns.length === 1 ? "table.ranking.spread" : "table.ranking",
      h("thead", h("tr", h("th", "Key"), h("th"), columns.map((name) => h("th.number", name)))),
      h(
        "tbody",
        { "data-list": JSON.stringify([place.filter, place.group, place.more]) },
        top.map((item) => row(result, item, name(item), scale)),
      ),
    ),
    h("p.more", moreLink(place)),
  );
}

function row(result, item, name, scale) {
  const { estimate, lower_bound: lower, upper_bound: upper, baseline, matching, total } = item;
  const text = total == null ? count : percent;
  const bounds = upper ? `${roughly(lower)} to ${roughly(upper)}` : lower < estimate && `≥ ${text(lower)}`;
  const width = (value) => `width: ${Math.min(100, (100 * value) / scale).toFixed(2)}%`;
  return h(
    unusual(item) ? "tr.surge" : "tr",
    { "data-row": item.key },
    h("td.name", h("div.badges", name)),
    h(
      "td.bar",
      h(
        "div.track",
        h("i.maybe", { style: width(upper ?? estimate) }),
        h("i.sure", { style: width(lower) }),
        baseline > 0 && h("i.usual", { style: width(baseline), title: count(baseline) }),
      ),
    ),
    h("td.number", marked(result, text(estimate)), h("small", bounds)),
    total != null && h("td.number.quiet", roughly(matching), h("small", `of ${roughly(total)}`)),
    item.share_lower_bound != null && h("td.number.quiet", shareText(result, item)),
  );
}

function moreLink(place) {
  const text = place.more ? "Show only exported keys" : `Show up to ${MORE_KEYS} keys`;
  return h("a", { href: linkTo(place, { more: place.more ? "" : "1" }) }, text);
}

function noneStandsOut(place, { floor }) {
  if (place.sketch.type === "ratio") {
    return emptyState("No key stands out", "No key has min_count matching records.", moreLink(place));
  }
  return emptyState(
    "No key stands out",
    floor != null
      ? `No key has enough partners to be named; ${count(floor)} is the least that could be.`
      : "The traffic is spread so evenly that no key reaches min_share and min_count.",
    moreLink(place),
  );
}
