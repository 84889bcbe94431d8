// One key, with its answer from every sketch and window on its field.

import { alertBadge, alertsOf, commandBox } from "./alerts.js";
import { Refusal, ask } from "./api.js";
import { h, keyText } from "./dom.js";
import { count, groupId, groupName, isSampled, percent, windowName } from "./format.js";
import { notice } from "./frame.js";
import { keyHere, linkTo, linkToSketch } from "./place.js";
import { hasShares } from "./ranking.js";
import { subject, unusual, verdict } from "./words.js";

const MOST_GROUPS = 5;
/** At these rates of false positives, a Bloom filter's "seen" says little, and then nothing. */
const DOUBTFUL_RATE = 0.05;
const USELESS_RATE = 0.5;
/** The service takes 32 KiB of request line and headers. */
const LONGEST_QUERY = 28_000;

/** The address holds only a label. The text behind it can tell more, and stays in this tab. */
let typed = {};

/** Gives the link to the key that a typed text stands for. */
export async function find(place, text) {
  if (String(new URLSearchParams({ text })).length > LONGEST_QUERY) {
    throw new Refusal(414, "This key is too long to send. Click it in the list, or paste it as it is shown there.");
  }
  const key = keyHere(place, (await ask("key", { ...place.filter, text })).key);
  typed = { id: JSON.stringify(key), text };
  return linkTo(place, key);
}

export async function follow({ key, filter }) {
  const given = typed.id === JSON.stringify(key) ? { text: typed.text } : { label: key.key };
  try {
    return await ask("key", { stream: key.key_stream, sketch: key.key_sketch, window: filter.window, ...given });
  } catch (error) {
    if (error.status !== 400 && error.status !== 404) throw error;
    const lost = `The key's sketch, ${key.key_sketch}, is not there.`;
    return { key: key.key, sketches: [], error: error.status === 404 ? lost : error.message };
  }
}

export function keyView(status, place, found, alerts) {
  const stream = status.streams.find(({ name }) => name === found.stream);
  return [
    h(
      "header",
      h("h2.key", keyText(found.key)),
      h("a.close", { href: linkTo(place, { key: "" }), "aria-label": "Stop following this key" }, "×"),
    ),
    found.error
      ? h("p.notice.warning", found.error)
      : [
          found.sketches.map((answers) => section(place, stream, answers, found.key, alerts)),
          commandBox("What was it doing?", found.explain),
        ],
  ];
}

export const answersHere = ({ stream, sketch }, found) =>
  found.stream === stream.name ? found.sketches.find((each) => each.sketch === sketch.name) : undefined;

/** Returns a notice if the sketch on show has no answer about the key that is followed. */
export function notHere({ stream, sketch }, found) {
  if (answersHere({ stream, sketch }, found) || found.error) return null;
  const reason = sketch.answers_keys
    ? ["it counts ", h("code", sketch.field), ` of the stream ${stream.name}`]
    : `a ${sketch.type} sketch keeps nothing about single keys`;
  return notice("plain", `${sketch.name} cannot tell about `, h("span.key", keyText(found.key)), ": ", reason, ".");
}

/** For a screen reader, which is told once and not at every refresh. */
export function keySummary({ key, error, sketches }) {
  const first = ({ sketch, windows: [answer] = [] }) =>
    answer ? `${sketch}, ${windowName(answer.window)}: ${answerText(answer)}.` : "";
  return `${key}. ${error ?? sketches.map(first).join(" ")}`;
}

function section(place, stream, answers, label, alerts) {
  const sketch = stream.sketches.find(({ name }) => name === answers.sketch);
  const origin = stream.sketches.find(({ name }) => name === place.key.key_sketch);
  const link = (changes, ...text) => h("a", { href: linkToSketch(place, stream, sketch, changes) }, text);
  const title = [h("h3", link({}, sketch.name)), h("p.quiet", subject(sketch))];
  if (answers.unanswered) return h("section", title, h("p", whyUnanswered(answers, origin)));
  // A digest is what the origin counts in place of the clear key, and not the other way round.
  const isRenamed = answers.key !== label && (sketch.redacted || !origin.redacted);
  const { key, windows, groups = [] } = answers;
  const own = alertsOf(alerts, stream, sketch).filter((each) => each.key === key);
  const row = (answer) =>
    h(
      unusual(answer) ? "div.surge" : "div",
      h("dt.quiet", windowName(answer.window)),
      h("dd", h("strong", answerText(answer)), " ", h("span.quiet", notes(sketch, answer))),
    );
  const chosen = windows.find(({ window }) => window === place.filter.window) ?? windows[0];
  // A mask that the sketch does not name has no baseline, however long one waits.
  const isJudged = sketch.baseline_seconds && (chosen.baseline != null || chosen.lower_bound > 0);
  const group = (each) =>
    link(
      { window: each.window, group: groupId(each.labels) },
      h("bdi", groupName(each.labels)),
      h("small", answerText(each)),
    );
  return h(
    "section",
    title,
    isRenamed && h("p.quiet", "Counted as ", h("span.key", keyText(key))),
    h("dl", windows.map(row)),
    isJudged && h("p.verdict", verdict(sketch, chosen)),
    own.length > 0 && h("p.badges", own.slice(0, MOST_GROUPS).map(alertBadge)),
    groups.length > 0 &&
      h(
        "div.chips",
        h("span.quiet", `Where, in ${windowName(groups[0].window)}`),
        groups.slice(0, MOST_GROUPS).map(group),
        groups.length > MOST_GROUPS && h("span.quiet", `and ${groups.length - MOST_GROUPS} more`),
      ),
  );
}

function whyUnanswered({ unanswered }, origin) {
  if (unanswered === "no_address") return "This is no IP address, so it is in no network.";
  return hasNetworks(origin) && !origin.redacted
    ? "Cannot tell from a network. Look up one of its addresses."
    : "Cannot tell from this label. Look up the key as records have it.";
}

const hasNetworks = ({ prefix, prefix6 }) => prefix != null || prefix6 != null;

function answerText(answer) {
  const { estimate, lower_bound: lower } = answer;
  if (answer.known === false) return "Unknown";
  if (answer.seen && answer.false_positive_rate >= USELESS_RATE) return "Cannot tell";
  if (answer.seen && answer.false_positive_rate >= DOUBTFUL_RATE) return "Perhaps seen";
  if (answer.seen) return answer.in_window ? "Seen" : "Seen before";
  if (answer.seen === false) return answer.complete && answer.history_complete ? "Not seen" : "Not seen so far";
  if (answer.fewer_than) return `Fewer than ${count(answer.fewer_than)}`;
  if (isSampled(answer)) return estimate ? `≈${count(estimate)}` : "None in the sample";
  if (answer.total > 0) return percent(estimate);
  if (estimate === 0) return answer.complete ? "None" : "None so far";
  if (lower === estimate) return count(estimate);
  if (answer.share_lower_bound == null) return `About ${count(estimate)}`;
  return lower ? `${count(lower)} to ${count(estimate)}` : `At most ${count(estimate)}`;
}

function notes(sketch, answer) {
  const { estimate, lower_bound: lower, share_lower_bound: share, false_positive_rate: rate } = answer;
  if (answer.known === false) return "none of this window was read";
  return [
    answer.upper_bound != null && `${count(lower)} to ${count(answer.upper_bound)}`,
    share > 0 && `${isSampled(answer) ? "at least " : ""}${percent(share)} of the total`,
    isSampled(answer) && `${percent(answer.sampled_ratio)} of the records were read`,
    answer.total > 0 && `${count(answer.matching)} of ${count(answer.total)}`,
    !hasShares(sketch) && lower > 0 && lower < estimate && `at least ${(answer.total ? percent : count)(lower)}`,
    answer.seen && rate > 0 && `${percent(rate)} of unseen keys pass for seen`,
    answer.seen && rate >= USELESS_RATE && "the sketch is overfull; raise capacity",
    sketch.by.length > 0 && "all groups",
    !answer.complete && "incomplete",
    answer.seen === false && !answer.history_complete && "history incomplete",
  ]
    .filter(Boolean)
    .join(" · ");
}
