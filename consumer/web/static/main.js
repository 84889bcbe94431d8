// Asks the service every two seconds, and shows the answers.

import { alertId, alertsAbove, alertsOf } from "./alerts.js";
import { Refusal, ask, get, hasToken, keepToken } from "./api.js";
import { counts } from "./counts.js";
import { byId, show } from "./dom.js";
import { groupId } from "./format.js";
import * as frame from "./frame.js";
import { answersHere, find, follow, keySummary, keyView, notHere } from "./key.js";
import { blindSpots, overview, overviewHeading } from "./overview.js";
import { linkTo, placeIn } from "./place.js";
import { MORE_KEYS, ranking } from "./ranking.js";
import { runbookEntry } from "./runbook.js";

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

/** Returns the place that the address asks for, and what each part of the page then shows. */
async function gather() {
  const [status, judged] = await Promise.all([ask("status"), ask("alerts")]);
  const place = placeIn(status);
  const unfolded = judged.alerts.find((alert) => alertId(alert) === place.alert);
  const advice = unfolded && (await runbookEntry(unfolded.runbook));
  const view = await (place.sketch ? sketchView : overviewView)(status, place, judged, advice);
  view.parts.sketches = frame.sketchList(status, place, judged.alerts);
  view.parts.version = `sketchwatch ${status.version}`;
  return { place, ...view };
}

async function overviewView(status, place, judged, advice) {
  const { topics } = await ask("topics");
  const parts = {
    vitals: frame.worstLag(status),
    heading: overviewHeading(judged.alerts),
    notices: blindSpots(status),
    figures: overview(status, place, judged, advice, topics),
    answer: null,
  };
  return { parts };
}

async function sketchView(status, place, { alerts }, advice) {
  const ranks = place.sketch.key_tiles !== null;
  const [{ results = [] } = {}, history, found] = await Promise.all([
    place.window && ask("results", { ...place.filter, top: ranks && place.more ? MORE_KEYS : "" }),
    place.window && !ranks && ask("history", place.filter),
    place.key && follow(place),
  ]);
  if (found) place.key.key = found.key;
  const own = alertsOf(alerts, place.stream, place.sketch);
  let values = frame.nothingCounted(place);
  if (results.some((result) => result.volume > 0)) {
    if (ranks && place.sketch.by.length) place.group ??= groupId(results[0].labels);
    const followed = found && answersHere(place, found)?.key;
    values = [ranks ? ranking(place, results, own, followed) : counts(place, results, history, own), frame.skipNote(place)];
  }
  const parts = {
    vitals: frame.vitals(status, place),
    heading: frame.heading(place),
    notices: [frame.notices(status, place), frame.sampleNotice(results), found && notHere(place, found)],
    figures: [alertsAbove(place, own, advice), values],
    answer: found ? keyView(status, place, found, alerts) : null,
  };
  return { found, parts };
}

const reveal = (selector) => document.querySelector(selector)?.scrollIntoView({ block: "nearest" });

function present({ place, found, parts }) {
  const { stream, sketch } = place.filter;
  // The address pins the group, which would otherwise change with the ranks.
  if (!place.absent && (place.group || found)) history.replaceState(null, "", linkTo(place));
  document.title = [found?.key, sketch, stream, "sketchwatch"].filter(Boolean).join(" · ");
  document.body.classList.remove("stale");
  byId("login").hidden = true;
  byId("lookup").hidden = !(place.window && place.sketch.answers_keys);
  byId("key").placeholder = `Any ${place.sketch?.field}`;
  for (const [id, content] of Object.entries(parts)) show(id, content);
  if (isLookupErrorPassing) show("lookup-error");
  if (!shown || sketch !== shown.filter.sketch || stream !== shown.filter.stream) {
    show("lookup-error");
    document.querySelector("nav [aria-current]").scrollIntoView({ block: "nearest", inline: "center" });
    if (shown) reveal("#heading");
  } else if (place.group !== shown.group) {
    reveal(".chosen");
  }
  if (JSON.stringify(place.key) !== JSON.stringify(shown?.key)) {
    show("spoken", found ? keySummary(found) : null);
    reveal("#answer header");
  }
  shown = place;
}

const causeOf = (error) => (error instanceof Refusal ? error.message : `The page failed: ${error.message}.`);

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

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  await navigator.clipboard.writeText(target.closest(".copyable").querySelector(".command").textContent);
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

addEventListener("hashchange", () => {
  // A selected command is not updated, and would stay that of the last key.
  if (getSelection().anchorNode?.parentElement?.closest(".copyable")) getSelection().removeAllRanges();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
