// Asks the service every two seconds, and shows the answers.

import { Refusal, ask, get, hasToken, keepToken } from "./api.js";
import { counts } from "./counts.js";
import { byId, show } from "./dom.js";
import { groupId } from "./format.js";
import * as frame from "./frame.js";
import { find, follow, keySummary, keyView, notHere } from "./key.js";
import { linkTo, placeIn } from "./place.js";
import { MORE_KEYS, ranking } from "./ranking.js";

const REFRESH_MS = 2000;

let round = 0;
let timer;
/** The place on show. */
let shown = null;
/** This is true while the lookup's error is about an outage, and not about what was typed. */
let isLookupErrorPassing = false;

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  const address = location.hash;
  const outcome = await gather().then(
    (view) => () => present(view),
    (error) => () => presentTrouble(error),
  );
  if (mine !== round || address !== location.hash) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  outcome();
}

async function gather() {
  const status = await ask("status");
  const place = placeIn(status);
  const ranks = place.sketch.key_tiles !== null;
  const [{ results = [], breaches } = {}, history, found] = await Promise.all([
    place.window && ask("results", { ...place.filter, top: ranks && place.more ? MORE_KEYS : "" }),
    place.window && !ranks && ask("history", place.filter),
    place.key && follow(place),
  ]);
  if (found) place.key.key = found.key;
  if (!results.some((result) => result.volume > 0)) {
    return { status, place, found, figures: frame.nothingCounted(place) };
  }
  if (ranks && place.sketch.by.length) place.group ??= groupId(results[0].labels);
  const followed = found?.stream === place.stream.name && found.sketches.find((each) => each.sketch === place.sketch.name);
  const figures = ranks ? ranking(place, results, breaches, followed?.key) : counts(place, results, history);
  return { status, place, found, figures: [figures, frame.skipNote(place)] };
}

const reveal = (selector) => document.querySelector(selector)?.scrollIntoView({ block: "nearest" });

function present({ status, place, found, figures }) {
  // The address pins the group, which would otherwise change with the ranks.
  if (!place.absent && (place.group || found)) history.replaceState(null, "", linkTo(place));
  document.title = [found?.key, place.sketch.name, place.stream.name, "sketchwatch"].filter(Boolean).join(" · ");
  document.body.classList.remove("stale");
  byId("login").hidden = true;
  byId("lookup").hidden = !(place.window && place.sketch.answers_keys);
  byId("key").placeholder = `Any ${place.sketch.field}`;
  show("sketches", frame.sketchList(status, place));
  show("vitals", frame.vitals(status, place));
  show("heading", frame.heading(place));
  show("notices", frame.notices(status, place), found && notHere(place, found));
  show("figures", figures);
  show("answer", found ? keyView(status, place, found) : null);
  show("version", `sketchwatch ${status.version}`);
  if (isLookupErrorPassing) show("lookup-error");
  if (place.sketch.name !== shown?.sketch.name || place.stream.name !== shown.stream.name) {
    show("lookup-error");
    document.querySelector("nav [aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
    if (shown) reveal("#heading");
  }
  if (shown && place.group !== shown.group && !place.sketch.key_tiles) reveal("#heading");
  if (JSON.stringify(place.key) !== JSON.stringify(shown?.key)) {
    show("spoken", found ? keySummary(found) : null);
    reveal("#answer header");
  }
  shown = place;
}

const causeOf = (error) => (error instanceof Refusal ? error.message : "The service does not answer.");

function presentTrouble(error) {
  if (error.status === 401) {
    clearTimeout(timer);
    askForToken();
    return;
  }
  const starting = error.status === 503;
  document.body.classList.add("stale");
  show("vitals", starting ? frame.pill("warning", "Starting") : frame.pill("bad", "Not updating"));
  show("notices", frame.notice(starting ? "warning" : "bad", causeOf(error), " Trying again…"));
}

function askForToken() {
  for (const id of ["sketches", "vitals", "heading", "notices", "figures", "answer"]) show(id);
  const hint = "It is http.bearer_token of the configuration, and is kept for this tab only.";
  show("login-hint", hasToken() ? "That token was not accepted." : hint);
  byId("lookup").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  byId("token").value = "";
  refresh();
});

byId("lookup").addEventListener("submit", async (event) => {
  event.preventDefault();
  show("lookup-error");
  try {
    const text = byId("key").value;
    location.hash = await find(shown, text);
    if (byId("key").value === text) byId("key").value = "";
  } catch (error) {
    isLookupErrorPassing = ![400, 414].includes(error.status);
    show("lookup-error", causeOf(error));
  }
});

// The key may be followed already, with its answer out of sight.
byId("figures").addEventListener("click", ({ target }) => {
  if (target.closest(".key[aria-current]")) reveal("#answer header");
});

byId("answer").addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  await navigator.clipboard.writeText(document.querySelector(".command").textContent);
  target.textContent = "Copied";
});

// A link cannot send the token, so the page fetches what it leads to.
byId("raw").addEventListener("click", async (event) => {
  if (!hasToken() || !event.target.href) return;
  event.preventDefault();
  try {
    const text = await (await get(event.target.href)).text();
    location.href = URL.createObjectURL(new Blob([text], { type: "text/plain;charset=utf-8" }));
  } catch (error) {
    presentTrouble(error);
  }
});

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
