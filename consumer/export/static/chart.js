// A figure's recent course. The scale starts at zero, so a small wobble looks small.

import { h } from "./dom.js";
import { moment } from "./format.js";

const ROUND_STEPS = [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10];

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ROUND_STEPS.find((step) => step * power >= value);
}

function plot(points, top) {
  const [first, last] = [points[0][0], points.at(-1)[0]];
  const xy = ([time, value]) =>
    `${((100 * (time - first)) / (last - first)).toFixed(2)},${(100 - (100 * value) / top).toFixed(2)}`;
  const line = `M${points.map(xy).join("L")}`;
  return h(
    "svg.plot",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.area", { d: `${line}V100H0Z` }),
    h("path.line", { d: line }),
  );
}

const peak = (points) => Math.max(...points.map(([, value]) => value));

export const sparkline = (points) =>
  h("div.sparkline", points.length > 1 && plot(points, 1.1 * peak(points) || 1));

export function chart(points, format) {
  if (points.length < 2) return h("p.chart.waiting.quiet", "The course shows as the window moves on.");
  const top = roundUp(1.05 * peak(points) || 1);
  const [first, last] = [points[0][0], points.at(-1)[0]];
  return h(
    "div.chart",
    h("div.values", [top, top / 2, 0].map((value) => h("span", format(value)))),
    h("div.field", plot(points, top)),
    h("div.times", [first, (first + last) / 2, last].map((time) => h("span", moment(time)))),
  );
}
