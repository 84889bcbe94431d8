// The row of headline figures.

import { h } from "./dom.js";
import { count, roughly } from "./format.js";

export const tile = (name, value, note) =>
  h("div.card.tile", h("dt", name), h("dd.value", value), h("dd.quiet", note));

export const tiles = (...all) => h("dl.tiles", all);

export function volumeTile({ sketch, window }, volume) {
  const seconds = window.end - window.start;
  const rate = seconds > 0 && `${roughly(volume / seconds)} a second`;
  const value = volume < 1e9 ? count(volume) : roughly(volume);
  return tile(sketch.weighted ? "Total weight" : "Records", value, rate);
}
