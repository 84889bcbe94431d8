// What is being looked at. It lives in the address, so that a view can be sent to a colleague.

/** The place that the address asks for. `absent` names what the service does not have of it. */
export function placeIn(status) {
  const wanted = new URLSearchParams(location.hash.slice(1));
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
  return { stream, sketch, window, filter, absent, key, group: wanted.get("group"), more: wanted.get("more") };
}

export function linkTo(place, changes) {
  const wanted = { ...place.filter, group: place.group, more: place.more, ...place.key, ...changes };
  for (const level of ["stream", "sketch"]) {
    if (!wanted.key || wanted[`key_${level}`] === wanted[level]) delete wanted[`key_${level}`];
  }
  return `#${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`;
}

/** Keeps the window, if that sketch has one of the name. */
export function linkToSketch(place, stream, sketch, changes) {
  const window = sketch.windows.some(({ name }) => name === place.filter.window) && place.filter.window;
  return linkTo(place, { stream: stream.name, sketch: sketch.name, window, group: "", more: "", ...changes });
}

export const keyHere = ({ stream, sketch }, key) => ({ key, key_stream: stream.name, key_sketch: sketch.name });
