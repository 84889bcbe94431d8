// The alerts that are on, as cards and as badges.

import { h, keyText } from "./dom.js";
import { count, duration, groupId, marked, moment, percent, windowName } from "./format.js";
import { linkTo, linkToSubject } from "./place.js";
import { measureOf } from "./words.js";

export const alertId = ({ alert, stream, sketch, window, labels, key, setting }) =>
  [alert, stream, sketch, window, groupId(labels), key, setting].join("/");

/** Returns a name such as "Hot key", for `hot_key`. */
const titleOf = ({ alert }) => alert[0].toUpperCase() + alert.slice(1).replaceAll("_", " ");

/** An alert is pending until it has lasted long enough to fire in Prometheus. */
export const toneOf = ({ firing, severity }) => (!firing ? "plain" : severity === "critical" ? "bad" : "warning");

export const alertsOf = (alerts, stream, sketch) =>
  alerts.filter((each) => each.stream === stream.name && each.sketch === sketch.name);

export const inGroup = (alerts, { labels }) => alerts.filter((each) => groupId(each.labels) === groupId(labels));

/** A badge has no number, since its alert may be about another time than the values beside it. */
export const alertBadge = (alert) =>
  h(`span.badge.${toneOf(alert)}`, { title: alert.summary }, titleOf(alert), !alert.firing && ", pending");

/** Returns the number of some alerts, in the colour of the first, which is the most urgent. */
export const alertCount = (alerts) =>
  alerts.length > 0 &&
  h(`span.badge.count.${toneOf(alerts[0])}`, { "aria-label": `${alerts.length} on alert` }, count(alerts.length));

/** Returns a command with its button. Browsers offer the clipboard only over HTTPS and on localhost. */
export const commandBox = (title, command) =>
  h(
    "section.copyable",
    h("header", h("h3", title), navigator.clipboard && h("button.copy", { type: "button" }, "Copy")),
    h("code.command", command),
  );

/** Returns the alerts as a list. `advice` is the runbook's entry for the one that is unfolded. */
export function alertList(place, alerts, advice) {
  const item = (alert) => {
    const isOpen = alertId(alert) === place.alert;
    const toggle = { href: linkTo(place, { alert: !isOpen && alertId(alert) }), "aria-expanded": String(isOpen) };
    return h(
      `li.card.alert.${toneOf(alert)}`,
      { "data-row": alertId(alert) },
      h("div.what", h("h3", h("span.title", titleOf(alert)), " ", h("small", alert.firing ? alert.severity : "pending")), subjectOf(alert)),
      h("dl", factsOf(alert)),
      h("a.advise", toggle, isOpen ? "Close" : "Runbook"),
      isOpen && h("div.advice", h("p", alert.summary), commandBox("Look into it", alert.explain), advice),
    );
  };
  return alerts.length > 0 && h("ul.alerts", { "data-list": `alerts ${place.filter.sketch}` }, alerts.map(item));
}

const MOST_ABOVE = 3;

/** Returns a sketch's most urgent alerts, which must leave room for the sketch itself. */
export const alertsAbove = (place, alerts, advice) =>
  h(
    "div.above",
    alertList(place, alerts.slice(0, MOST_ABOVE), advice),
    alerts.length > MOST_ABOVE && h("p.more", h("a", { href: "#" }, `${count(alerts.length - MOST_ABOVE)} more in the overview`)),
  );

function subjectOf(alert) {
  const { key, partition, topic, stream, sketch } = alert;
  const name = partition ? `partition ${partition}` : (alert.key_text ?? key ?? sketch ?? topic);
  const labels = Object.entries({ ...alert.labels, ...(partition && { topic }) });
  return [
    h("a.key", { href: linkToSubject(alert), "data-id": alertId(alert) }, keyText(name)),
    h("p.quiet", key ? `${stream} / ${sketch}` : stream, labels.map(([label, text]) => [` · ${label} `, h("bdi", text)])),
  ];
}

function factsOf(alert) {
  const format = alert.unit === "share" ? percent : count;
  const fact = (name, value, note) => h("div", h("dt.quiet", name), h("dd", h("strong", value), h("small.quiet", note)));
  const when = alert.by_minute ? "Last minute" : `In ${windowName(alert.window)}`;
  const age = Date.now() / 1000 - alert.since;
  const limit = alert.usual == null && alert.threshold;
  return [
    alert.setting
      ? fact("Change its", alert.setting, `too small for ${windowName(alert.window)}`)
      : fact(when, marked(alert, format(alert.value)), measureOf(alert)),
    alert.usual != null && fact("Usual", marked(alert, format(alert.usual)), alert.key && "or less"),
    limit && fact(alert.limit ? "Limit" : "Threshold", format(limit)),
    fact("Since", moment(alert.since).slice(0, -3), age < 60 ? "just now" : `${duration(age)} ago`),
  ];
}
