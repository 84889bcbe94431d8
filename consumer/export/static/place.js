// What is being looked at. It lives in the address, so that a view can be sent to a colleague.

const named = (items, name) => items.find((item) => item.name === name) ?? items[0];

/** The place that the address asks for, or the nearest that the service has. */
export function placeIn(status) {
  const wanted = new URLSearchParams(location.hash.slice(1));
  const stream = named(status.streams, wanted.get("stream"));
  const sketch = named(stream.sketches, wanted.get("sketch"));
  const window = named(sketch.windows, wanted.get("window"));
  const filter = { stream: stream.name, sketch: sketch.name, window: window?.name ?? "" };
  const detail = { group: wanted.get("group") ?? "", more: wanted.get("more") ?? "" };
  return { stream, sketch, window, filter, ...detail };
}

export function linkTo(place, changes) {
  const wanted = { ...place.filter, group: place.group, more: place.more, ...changes };
  return `#${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`;
}
