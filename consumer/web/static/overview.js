// The first screen: what is wrong now, and what cannot be judged yet.

import { alertList } from "./alerts.js";
import { h, keyText } from "./dom.js";
import { count, duration, isSampled, marked, percent, roughly, shareText } from "./format.js";
import { emptyState, isBehind, missingTopics, notice, windowsOf } from "./frame.js";
import { linkTo, linkToSubject } from "./place.js";
import { gapCauses } from "./words.js";

/** A flood can put a thousand keys over their limit, and nobody reads that many cards. */
const MOST_ALERTS = 100;
const FIRST_TOPICS = 10;

const alertsText = (number) => `${count(number)} ${number === 1 ? "alert is" : "alerts are"}`;

export function overviewHeading(alerts) {
  const firing = alerts.filter((each) => each.firing).length;
  const pending = alerts.length - firing;
  const title = firing ? `${alertsText(firing)} firing` : pending ? `${alertsText(pending)} pending` : "Overview";
  const meaning = "A pending alert fires if it lasts.";
  return [h("h1", title), pending > 0 && h("p.quiet", firing > 0 && `${count(pending)} more pending. `, meaning)];
}

/** Returns a notice for each reason why a stream's alerts may miss something. */
export const blindSpots = (status) =>
  status.streams.flatMap((stream) => {
    const windows = windowsOf(stream);
    const behind = windows.filter((window) => isBehind(status, stream, window));
    const lag = Math.max(...behind.map((window) => window.lag_seconds));
    // Long windows are incomplete for hours after a start, and alerts look at the last minutes.
    const gaps = new Set(stream.sketches.flatMap(({ windows: [shortest] }) => shortest?.gaps ?? []));
    return [
      ...missingTopics(stream),
      windows.length === 0 && notice("warning", `${stream.name} has no window yet.`),
      behind.length > 0 && notice("warning", `${stream.name} is ${duration(lag)} behind, and so are its alerts.`),
      gaps.size > 0 && notice("warning", `${stream.name} may lack recent records: ${gapCauses({ gaps: [...gaps] })}.`),
    ].filter(Boolean);
  });

export function overview(status, place, { alerts, learning }, advice, topics) {
  const isSure = learning.length === 0 && blindSpots(status).length === 0;
  return [
    alerts.length > 0
      ? alertList(place, alerts.slice(0, MOST_ALERTS), advice)
      : emptyState(isSure ? "All is well" : "No alert so far", "Nothing is past a threshold, or unusual."),
    alerts.length > MOST_ALERTS && h("p.quiet", `${alertsText(alerts.length - MOST_ALERTS)} not shown.`),
    topics.length > 0 && topicTable(place, topics),
    learning.length > 0 && stillLearning(learning),
  ];
}

function topicTable(place, topics) {
  const hasSkew = topics.some(({ skew }) => skew != null);
  const row = (each) =>
    h(
      "tr",
      { "data-row": JSON.stringify([each.stream, each.topic]) },
      h(
        "td.name",
        h("a.key", { href: linkToSubject({ ...each, key: null }) }, each.topic ?? each.stream),
        isSampled(each) && h("small.quiet", ` ${percent(each.sampled_ratio)} read`),
      ),
      h("td.number.rate", marked(each, roughly(each.records_per_second))),
      hasSkew && h("td.number", each.skew != null && marked(each, `${each.skew.toFixed(1)}×`)),
      h("td.hottest", each.key && h("a.key", { href: linkToSubject(each) }, keyText(each.key))),
      h("td.number", each.key && shareText(each, each)),
    );
  const headings = [
    h("th", "Topic or stream"),
    h("th.number.rate", "Records/s"),
    hasSkew && h("th.number", { title: "The busiest partition's records, over an even share" }, "Skew"),
    h("th.hottest", "Hottest key"),
    h("th.number", "Share"),
  ];
  const more = place.more ? "Show fewer" : `Show all ${count(topics.length)}`;
  return h(
    "section.card",
    h("h2", topics.length > 1 ? "Traffic, the most uneven first" : "Traffic"),
    h(
      "table.groups",
      h("thead", h("tr", headings)),
      h("tbody", { "data-list": `topics ${place.more}` }, topics.slice(0, place.more ? Infinity : FIRST_TOPICS).map(row)),
    ),
    topics.length > FIRST_TOPICS && h("p.more", h("a", { href: linkTo(place, { more: !place.more && "1" }) }, more)),
  );
}

function stillLearning(learning) {
  const line = (stream) => {
    const own = learning.filter((each) => each.stream === stream);
    const minutes = Math.max(...own.map((each) => each.minutes_left));
    const names = own.map(({ sketch, groups }) => `${sketch ?? "volume"}${groups > 1 ? ` (${count(groups)} groups)` : ""}`);
    return h("p", h("strong", stream), ` needs up to ${count(minutes)} more minutes of records for ${names.join(", ")}.`);
  };
  return h(
    "section.card.learning",
    h("h2", "Still learning what is usual"),
    [...new Set(learning.map(({ stream }) => stream))].map(line),
    h("p.quiet", "Until then, these cannot be called unusual. Thresholds and limits hold already."),
  );
}
