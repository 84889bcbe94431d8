// Top keys as bars, for the sketch types that name keys.

import { h, keyText } from "./dom.js";
import { count, duration, groupId, groupName, percent, roughly } from "./format.js";
import { emptyState } from "./frame.js";
import { keyHere, linkTo } from "./place.js";
import { tile, tiles, volumeTile } from "./tiles.js";
import { alertBadge, unusual } from "./words.js";

export const MORE_KEYS = 100;

/** `followed` is this sketch's label for the key that is being followed. */
export function ranking(place, results, breaches, followed) {
  const result = place.group ? results.find(({ labels }) => groupId(labels) === place.group) : results[0];
  const alertsOf = ({ labels }) => breaches.filter((breach) => groupId(breach.labels) === groupId(labels));
  const choice = place.sketch.by.length > 0 && groupChoice(place, results, result, alertsOf);
  if (!result) {
    const all = h("a", { href: linkTo(place, { group: "" }) }, "Show the heaviest");
    return [choice, emptyState("This group is not in this window", h("bdi", place.group), all)];
  }
  const alerts = alertsOf(result);
  const unlisted = alerts.filter(({ key }) => !result.top.some((item) => item.key === key));
  return [
    choice,
    tiles(volumeTile(place, result.volume), summary(place.sketch, result)),
    result.top.length ? table(place, result, alerts, followed) : noneStandsOut(place, result),
    unlisted.length > 0 &&
      h(
        "section.card",
        h("h2", "Also past a threshold"),
        unlisted.map((breach) => h("p.badges", keyLink(place, breach.key), alertBadge(breach))),
      ),
  ];
}

const keyLink = (place, key, isFollowed) =>
  h(
    "a.key",
    { href: linkTo(place, keyHere(place, key)), "data-id": `key ${key}`, "aria-current": isFollowed && "true" },
    keyText(key),
  );

function groupChoice(place, results, chosen, alertsOf) {
  const chip = (result) =>
    h(
      "a",
      {
        href: linkTo(place, { group: groupId(result.labels) }),
        "data-id": groupId(result.labels),
        "aria-current": result === chosen && "true",
      },
      h("bdi", groupName(result.labels)),
      h("small", roughly(result.volume), result.partial && " · partial"),
      alertsOf(result).length > 0 && h("span.badge.bad", "alert"),
    );
  return h("div.chips", h("span.quiet", place.sketch.by.join(" · ")), results.map(chip));
}

/** Keys whose value is no share of the volume have an estimate, and no upper bound. */
export const hasShares = (sketch) => sketch.key_tiles?.some(({ member }) => member === "share_lower_bound");
const keyTitle = (sketch) => sketch.key_tiles?.[0]?.title ?? "Estimate";

function summary(sketch, result) {
  const { top: [first], error, floor, volume } = result;
  if (!hasShares(sketch)) {
    return [
      tile(`Most ${keyTitle(sketch).toLowerCase()}`, first ? count(first.estimate) : "–", first && h("bdi", first.key)),
      floor > 1
        ? tile("Keys are listed from", count(floor), "partners; those with fewer may be missed")
        : tile("Counts are", "Exact", "every key can be listed"),
    ];
  }
  return [
    tile("Top key's share", percentOf(first), first && h("bdi", first.key)),
    error
      ? tile("Counts are", `Within ${roughly(error * volume)}`, `of the truth, or ${percent(error)} of the total`)
      : tile("Counts are", "Exact"),
  ];
}

const percentOf = (item) => (item?.share_lower_bound == null ? "–" : percent(item.share_lower_bound));

function table(place, { top }, alerts, followed) {
  const scale = Math.max(...top.map((item) => item.estimate)) || 1;
  const isEstimate = !hasShares(place.sketch);
  const baseline = place.sketch.baseline_seconds;
  const hasBaseline = top.some((item) => item.baseline != null);
  const columns = [place.sketch.weighted ? "Weight" : keyTitle(place.sketch)];
  if (!isEstimate) columns.push("Share");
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
      isEstimate ? "table.ranking.spread" : "table.ranking",
      h("thead", h("tr", h("th", "Key"), h("th"), columns.map((name) => h("th.number", name)))),
      h("tbody", { "data-list": JSON.stringify([place.filter, place.group, place.more]) }, top.map((item) => row(item, name(item), scale, isEstimate))),
    ),
    h("p.more", moreLink(place)),
  );
}

function row(item, name, scale, isEstimate) {
  const { estimate, lower_bound: lower, baseline } = item;
  const width = (value) => `width: ${Math.min(100, (100 * value) / scale).toFixed(2)}%`;
  return h(
    unusual(item) ? "tr.surge" : "tr",
    { "data-row": item.key },
    h("td.name", h("div.badges", name)),
    h(
      "td.bar",
      h(
        "div.track",
        h("i.maybe", { style: width(estimate) }),
        h("i.sure", { style: width(lower) }),
        baseline > 0 && h("i.usual", { style: width(baseline), title: count(baseline) }),
      ),
    ),
    h("td.number", count(estimate), lower < estimate && h("small", `≥ ${count(lower)}`)),
    !isEstimate && h("td.number.quiet", percentOf(item)),
  );
}

function moreLink(place) {
  const text = place.more ? "Show only exported keys" : `Show up to ${MORE_KEYS} keys`;
  return h("a", { href: linkTo(place, { more: place.more ? "" : "1" }) }, text);
}

function noneStandsOut(place, { floor }) {
  return emptyState(
    "No key stands out",
    floor != null
      ? `No key has enough partners to be named; ${count(floor)} is the least that could be.`
      : "The traffic is spread so evenly that no key reaches min_share and min_count.",
    moreLink(place),
  );
}
