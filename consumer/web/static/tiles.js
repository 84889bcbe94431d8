// The row of headline figures.

import { h } from "./dom.js";
import { count, percent, roughly } from "./format.js";

export const tile = (name, value, note) =>
  h("div.card.tile", h("dt", name), h("dd.value", value), h("dd.quiet", note));

export const tiles = (...all) => h("dl.tiles", all);

/** The text of a figure in the unit that its sketch type declares. */
export const figureText = ({ unit }, value) => (value == null ? "–" : { count, percent }[unit](value));

/** A tile for each declared figure of a result, and for each value of a figure's own label. */
export const declaredTiles = (declared, result, notes = {}) =>
  declared.flatMap((figure) =>
    figure.label
      ? Object.entries(result[figure.member] ?? {}).map(([text, value]) =>
          tile(figure.title, figureText(figure, value), `${figure.label} ${text}`),
        )
      : tile(figure.title, figureText(figure, result[figure.member]), notes[figure.member]),
  );

export function volumeTile({ sketch, window }, volume) {
  const seconds = window.end - window.start;
  const rate = seconds > 0 && `${roughly(volume / seconds)} a second`;
  const value = volume < 1e9 ? count(volume) : roughly(volume);
  return tile(sketch.weighted ? "Total weight" : "Records", value, rate);
}
