// What surrounds the values: the choice of sketch and window, and how far to trust them.

import { alertCount, alertsOf } from "./alerts.js";
import { h } from "./dom.js";
import { count, duration, isSampled, percent, timeRange, windowName } from "./format.js";
import { linkTo, linkToSketch } from "./place.js";
import { gapCauses, skipCauses, subject } from "./words.js";

export const pill = (tone, text, title) => h(`span.pill.${tone}`, { title }, text);
export const notice = (tone, ...text) => h(`p.notice.${tone}`, text);

export function emptyState(title, ...advice) {
  return h("section.card.empty", h("h2", title), advice.map((line) => line && h("p.quiet", line)));
}

export function sketchList(status, place, alerts) {
  const entry = (stream, sketch) => {
    const href = linkToSketch(place, stream, sketch);
    const current = sketch === place.sketch && "page";
    const mark = alertCount(alertsOf(alerts, stream, sketch)) || h("small", sketch.type);
    return h("a", { href, "aria-current": current }, h("span.title", sketch.name), mark);
  };
  return [
    h("a", { href: "#", "aria-current": !place.sketch && "page" }, h("span.title", "Overview"), alertCount(alerts)),
    status.streams.map((stream) =>
      h("section", h("h2", stream.name), stream.sketches.map((sketch) => entry(stream, sketch))),
    ),
  ];
}

export function heading(place) {
  const { sketch, window } = place;
  const choice = (each) => {
    const href = linkTo(place, { window: each.name });
    return h("a", { href, "aria-current": each === window && "true" }, windowName(each.name));
  };
  const times = window?.end > window?.start && window.known !== false && timeRange(window);
  return [
    h("h1", sketch.name),
    window && h("div.segments", { role: "group", "aria-label": "Window" }, sketch.windows.map(choice)),
    h("p.quiet", h("span", sketch.question, " ", subject(sketch), "."), h("small", times)),
  ];
}

export function vitals(status, { stream, window }) {
  if (!window) return [];
  const unread = stream.lag_records;
  return [
    lagPill(status, stream, window),
    window.complete
      ? pill("good", "Complete", "Every partition fed this sketch for all of the window")
      : pill("warning", "Incomplete"),
    unread != null && pill("plain", `${count(unread)} unread`, "Offsets not yet checkpointed"),
  ];
}

/** Returns the lag of the window that is furthest behind. */
export function worstLag(status) {
  const all = status.streams.flatMap((stream) => windowsOf(stream).map((window) => ({ stream, window })));
  const [worst] = all.sort((a, b) => b.window.lag_seconds - a.window.lag_seconds);
  return worst && lagPill(status, worst.stream, worst.window);
}

function lagPill(status, stream, window) {
  const lag = duration(window.lag_seconds);
  const meaning = "How far the values are behind the present";
  return isBehind(status, stream, window)
    ? pill("warning", `${lag} behind`, meaning)
    : pill("good.live", `Live · ${lag}`, meaning);
}

export const windowsOf = (stream) => stream.sketches.flatMap(({ windows }) => windows);

export const missingTopics = (stream) =>
  (stream.missing_topics ?? []).map((topic) => notice("bad", `The topic ${topic} is absent, or may not be read.`));

export function notices(status, { stream, window, absent }) {
  return [
    absent && notice("warning", `There is no ${absent.level} “${absent.name}” here. This is ${absent.instead}.`),
    missingTopics(stream),
    window &&
      isBehind(status, stream, window) &&
      !window.backfill &&
      notice(
        "warning",
        `These values are ${duration(window.lag_seconds)} old. `,
        "A backlog is being read, or Kafka cannot be reached.",
      ),
    window?.known && notice("warning", `Records may be missing from these values: ${gapCauses(window)}.`),
    window?.backfill && backfill(window.backfill),
  ];
}

export const sampleNotice = (results) =>
  results.some(isSampled) &&
  notice("plain", "Values with ≈ are scaled from a sample of the records. Their ranges hold 99 times in 100.");

const backfill = ({ ratio, remaining_seconds: left }) =>
  notice(
    "plain",
    `Backfill: ${percent(ratio)} read`,
    left != null && `, about ${duration(left)} left`,
    h("progress", { value: ratio, "aria-label": "Backfill" }),
  );

export function nothingCounted({ stream, sketch, window }) {
  if (!window) return emptyState("No window yet", "Nothing is stored yet, or this process runs with --role ingest.");
  if (window.known === false) return emptyState("Nothing is known of this window", `It has no values: ${gapCauses(window)}.`);
  const skips = skipCauses(sketch);
  return emptyState(
    window.complete ? "Nothing in this window" : "Nothing in the part that was read",
    stream.records === 0
      ? `No record has come from ${stream.topics.join(", ")} since the service started.`
      : "No record of this time range was counted.",
    ...skips.map((cause) => `Skipped: ${cause}.`),
    skips.length > 0 && "“sketchwatch check --connect” shows what each field resolves to.",
  );
}

export function skipNote({ sketch }) {
  const causes = skipCauses(sketch).join("; ");
  return causes && h("p.skips.quiet", `Skipped since the start: ${causes}.`);
}

export const isBehind = (status, stream, window) =>
  window.lag_seconds > stream.lateness_seconds + 3 * status.interval_seconds + 15;
