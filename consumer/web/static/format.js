// Numbers, times and labels as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const whole = formatter({ maximumFractionDigits: 0 });
const threeDigits = formatter({ maximumSignificantDigits: 3 });
const short = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const twoDigitPercent = formatter({ style: "percent", maximumSignificantDigits: 2 });
const longPercent = formatter({ style: "percent", maximumFractionDigits: 1 });

const DAY = 86400;

export const count = (value) => (Math.abs(value) >= 100 ? whole(value) : threeDigits(value));
export const roughly = (value) => (value >= 100_000 ? short(value) : count(value));

export function percent(share) {
  if (share > 0 && share < 0.0001) return "<0.01%";
  return share < 0.1 ? twoDigitPercent(share) : longPercent(share);
}

export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${whole(seconds)} s`;
  if (seconds < 7200) return `${whole(seconds / 60)} min`;
  return seconds < 2 * DAY ? `${whole(seconds / 3600)} h` : `${whole(seconds / DAY)} d`;
}

/** Takes a result or an answer. A stream with `sample` is still exact while it is below its budget. */
export const isSampled = ({ sampled_ratio: ratio }) => ratio < 1;

/** Marks a number's text as an estimate if it comes from a sample. */
export const marked = (result, text) => (isSampled(result) ? `≈${text}` : text);

/** Returns a key's share. That is a lower bound, which in a sample may be far below the truth. */
export const shareText = (result, item) => `${isSampled(result) ? "≥" : ""}${percent(item.share_lower_bound)}`;

const QUANTILE_NAMES = { 0: "min", 0.5: "median", 1: "max" };
export const quantileName = (share) => QUANTILE_NAMES[share] ?? `p${Number((100 * share).toPrecision(12))}`;

const isToday = (seconds) => new Date(seconds * 1000).toDateString() === new Date().toDateString();

export function moment(seconds, withDay = !isToday(seconds)) {
  const date = new Date(seconds * 1000);
  const time = date.toLocaleTimeString("en-GB");
  return withDay ? `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time}` : time;
}

export function timeRange({ start, end }) {
  const withDay = !isToday(start) || !isToday(end);
  return `${moment(start, withDay)} to ${moment(end, withDay)}`;
}

export const windowName = (name) => name.replace("_", " ");

export const groupName = (labels) => Object.values(labels).join(" · ");

/** Tells groups apart, which their names may not. */
export const groupId = (labels) => JSON.stringify(Object.values(labels));
