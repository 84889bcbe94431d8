// What the service's names and values mean, in words.

import { h } from "./dom.js";
import { count, duration, roughly } from "./format.js";

const GAPS = {
  backfill: "earlier records are still being read from Kafka",
  start: "counting began within it",
  behind: "a partition has not been read up to its end",
  not_read: "no replica reads one of the partitions for this sketch",
  late: "records arrive so late that much of it has yet to come",
  timestamps: "records from before the start have no timestamp",
  retention: "Kafka deleted records before they were read",
  compaction: "compaction may have removed records before they were read",
  topic_missing: "a topic is absent, or may not be read",
  topic_deleted: "a topic was deleted before it was read to its end",
  topic_recreated: "a topic was deleted and made again",
  truncated: "a partition's log was cut back",
  other_cluster: "reading moved to another cluster",
  clock: "the machine's clock was set back",
  state_expired: "its stored state had expired",
  unknown: "a checkpoint of release 0.2.0 does not tell what was read",
};

const SKIPS = {
  missing: "without the field",
  tombstone: "without a value",
  filtered: "left out by the filter",
  malformed: "not in the stream's format",
  unknown_schema: "with an unknown schema",
  no_match: "not matching the pattern",
  several_lines: "matching the pattern in several lines",
  wrong_width: "with the wrong number of columns",
  bad_step: "refused by a step of the field",
  wrong_shape: "with a value that the filter cannot compare",
  bad_number: "with a value that is no number",
  bad_weight: "without a usable weight",
  bad_address: "without an IP address",
  bad_element: "unusable in a list",
  too_large: "past a size limit",
  late: "older than every window",
  backfill: "too old during a backfill",
};

/** These say what an alert's value measures. */
const MEASURES = {
  hot_key: "of the traffic",
  key_spike: "of the traffic",
  over_limit: "over the limit",
  scanner: "partners",
  partition_skew: "times its share",
  field_missing: "lack the field",
  volume_drop: "records",
  quantile_rise: "highest quantile",
  duplicate_rise: "are repeats",
  ratio_rise: "match, at least",
  distinct_surge: "distinct keys",
  distinct_collapse: "distinct keys",
};

// A key is unusual when it is surely this many times its usual level, and no trifle.
const UNUSUAL = 5;
const UNUSUAL_SHARE = 0.01;

export const gapCauses = ({ gaps }) => gaps.map((reason) => GAPS[reason] ?? reason).join("; ");

export const skipCauses = ({ skipped = {} }) =>
  Object.entries(skipped)
    .sort(([, a], [, b]) => b - a)
    .map(([reason, number]) => `${count(number)} ${SKIPS[reason] ?? reason}`);

export const measureOf = ({ alert, unit }) => (alert === "key_spike" && unit !== "share" ? null : MEASURES[alert]);

/** What a sketch counts, as in "Distinct value.path for each value.ip". */
export function subject(sketch) {
  const code = (text) => h("code", text);
  const list = (lead, texts) => texts.map((text, index) => [index ? " and " : lead, code(text)]);
  const prefixes = [sketch.prefix, sketch.prefix6].filter((length) => length != null);
  const parts = {
    field: [prefixes.length > 0 && `/${prefixes.join(" or /")} network of `, code(sketch.field)],
    of: code(sketch.of),
    volume: sketch.weight ? ["Sum of ", code(sketch.weight)] : "Records",
  };
  return [
    sketch.subject.split(/\{(\w+)\}/).map((text, index) => (index % 2 ? parts[text] : text)),
    list(", by ", sketch.by),
    list(", matching on ", sketch.when),
    list(", filtered on ", sketch.where),
  ];
}

/** A few words for a key that is far above its usual level, or else false. */
export function unusual({ lower_bound: lower, share_lower_bound: share, baseline }) {
  const standsOut = lower >= UNUSUAL * baseline && share >= UNUSUAL_SHARE;
  return standsOut && (baseline ? `${roughly(Math.floor(lower / baseline))}× usual` : "new");
}

/** How a key compares with its baseline, which is an average and so no ceiling. */
export function verdict(sketch, answer) {
  const { estimate, lower_bound: lower, baseline } = answer;
  const before = `the ${duration(sketch.baseline_seconds)} before`;
  if (baseline == null) return `The baseline is still filling: it needs ${before}.`;
  const average = `it averaged about ${count(baseline)} per ${answer.window.replace("previous_", "")}`;
  const level = `${baseline ? average : "it was absent"} in ${before}.`;
  if (unusual(answer)) return `Unusual: ${level}`;
  // The baseline may hold the key's own flood, which the usual share leaves out.
  if (answer.usual_share != null) {
    const word = answer.share_lower_bound > 2 * answer.usual_share ? "More than usual" : "Not unusual";
    return `${word}: it usually holds ${(100 * answer.usual_share).toPrecision(2)}% or less.`;
  }
  if (lower > 2 * baseline) return `More than usual: ${level}`;
  if (!answer.complete || !baseline || estimate > 2 * baseline) return null;
  return `${2 * estimate < baseline ? "Less than usual" : "Near its average"}: ${level}`;
}
