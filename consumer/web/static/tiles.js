// The row of headline values.

import { h } from "./dom.js";
import { count, marked, percent, roughly } from "./format.js";

/** The style sheet shrinks a long value to fit its tile, for which it needs the length. */
export const tile = (name, value, note) =>
  h("div.card.tile", h("dt", name), h("dd.value", { style: `--length: ${value.length}` }, value), h("dd.quiet", note));

export const tiles = (...all) => h("dl.tiles", all);

/** Returns a value as text, in the unit that its sketch type declares. */
export const valueText = ({ unit }, value) => (value == null ? "–" : { count, percent }[unit](value));

export const declaredTiles = (declared, result, notes = {}) =>
  declared.map((each) => tile(each.title, valueText(each, result[each.member]), notes[each.member]));

export function volumeTile({ sketch, window }, result) {
  const { volume } = result;
  const seconds = window.end - window.start;
  const rate = seconds > 0 && `${roughly(volume / seconds)} a second`;
  const value = volume < 1e9 ? count(volume) : roughly(volume);
  return tile(sketch.weighted ? "Total weight" : "Records", marked(result, value), rate);
}
