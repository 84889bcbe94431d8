// A value's recent course. The scale takes in zero, so a small wobble looks small.

import { h } from "./dom.js";
import { moment } from "./format.js";

const ROUND_STEPS = [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10];

function roundUp(value) {
  if (value <= 0) return 0;
  const power = 10 ** Math.floor(Math.log10(1.05 * value));
  return power * ROUND_STEPS.find((step) => step * power >= 1.05 * value);
}

/** The time that some charts cover between them, so that they can share one axis. */
export function spanOf(trails) {
  const times = trails.flatMap(({ points }) => points.map(([time]) => time));
  return [Math.min(...times), Math.max(...times)];
}

/** Returns the round values at the bottom and the top of a chart. */
function scaleOf(points) {
  const values = points.map(([, value]) => value);
  const bottom = 0 - roundUp(-Math.min(...values));
  return [bottom, roundUp(Math.max(...values)) || (bottom ? 0 : 1)];
}

/** Returns the line alone, without axes. */
export function plot(points, [first, last]) {
  if (points.length < 2) return null;
  const [bottom, top] = scaleOf(points);
  const x = (time) => ((100 * (time - first)) / (last - first)).toFixed(2);
  const y = (value) => ((100 * (top - value)) / (top - bottom)).toFixed(2);
  const line = `M${points.map(([time, value]) => `${x(time)},${y(value)}`).join("L")}`;
  return h(
    "svg.plot",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: `${line}V${y(0)}H${x(points[0][0])}Z` }),
    h("path.line", { d: line }),
  );
}

export function chart(points, span, format) {
  if (points.length < 2) return h("p.chart.waiting.quiet", "The chart fills as the window moves on.");
  const [bottom, top] = scaleOf(points);
  return h(
    "div.chart",
    h("div.values", [top, (top + bottom) / 2, bottom].map((value) => h("span", format(value)))),
    h("div.field", plot(points, span)),
    h("div.times", span.map((time) => h("span", moment(time)))),
  );
}
