// What is being looked at. It lives in the address, so that a view can be sent to a colleague.

import { groupId } from "./format.js";

/**
 * Returns the place that the address asks for. Without a `sketch` it is the overview.
 * `absent` names what the service does not have of it, and `alert` is the one that is unfolded.
 */
export function placeIn(status) {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const alert = wanted.get("alert");
  if (!["stream", "sketch", "window", "group", "key"].some((name) => wanted.has(name))) return { filter: {}, alert, more: wanted.get("more") };
  let absent = null;
  const choose = (level, items) => {
    const name = wanted.get(level);
    const item = items.find((each) => each.name === name);
    if (name && !item && items.length) absent ??= { level, name, instead: items[0].name };
    return item ?? items[0];
  };
  const holding = status.streams.filter((each) => each.sketches.some(({ name }) => name === wanted.get("sketch")));
  const stream = choose("stream", wanted.get("stream") || !holding.length ? status.streams : holding);
  const sketch = choose("sketch", stream.sketches);
  const window = choose("window", sketch.windows);
  const filter = { stream: stream.name, sketch: sketch.name, window: window?.name ?? "" };
  // The key belongs to the sketch that it was looked up in, which need not be the one on show.
  const key = wanted.get("key") && {
    key: wanted.get("key"),
    key_stream: wanted.get("key_stream") ?? wanted.get("stream") ?? stream.name,
    key_sketch: wanted.get("key_sketch") ?? wanted.get("sketch") ?? sketch.name,
  };
  return { stream, sketch, window, filter, absent, key, alert, group: wanted.get("group"), more: wanted.get("more") };
}

export function linkTo(place, changes) {
  const wanted = { ...place.filter, group: place.group, more: place.more, alert: place.alert, ...place.key, ...changes };
  for (const level of ["stream", "sketch"]) {
    if (!wanted.key || wanted[`key_${level}`] === wanted[level]) delete wanted[`key_${level}`];
  }
  return `#${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`;
}

/** Keeps the window, if that sketch has one of the name. */
export function linkToSketch(place, stream, sketch, changes) {
  const window = sketch.windows.some(({ name }) => name === place.filter.window) && place.filter.window;
  return linkTo(place, { stream: stream.name, sketch: sketch.name, window, group: "", more: "", alert: "", ...changes });
}

/** Returns the link to what an alert or a topic's row is about: its key, group or sketch, or else its stream. */
export function linkToSubject({ stream, sketch, window, labels, key }) {
  const group = sketch && Object.keys(labels).length > 0 && groupId(labels);
  return linkTo({}, { stream, sketch, window, group, key });
}

export const keyHere = ({ stream, sketch }, key) => ({ key, key_stream: stream.name, key_sketch: sketch.name });
