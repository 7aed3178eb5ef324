// Keeps the results in step with the address and with the server. `settle` fetches what is lacking, and `draw` shows it.

import { BLANK, follow, go, place, searchKey, state } from "./address.js";
import { Latest } from "./api.js";
import { drawBox, search } from "./box.js";
import { label, parse } from "./conditions.js";
import { button, fill, find, toast } from "./dom.js";
import { drawFilters } from "./filters.js";
import { drawKeywords } from "./keywords.js";
import { differs, fetchResults, withNextPage } from "./results.js";
import { catchUp, server } from "./shop.js";
import { drawSummary } from "./summary.js";
import { drawTiles } from "./tiles.js";
import { drawViewer, viewed } from "./viewer.js";

const REMEMBERED = 20; // lists, for Back
const LOOKED_THROUGH = 1000; // hits, for the item that an address names
const loading = new Latest();
const lists = new Map();
let about = null;
let results = null; // those on show; until the next arrive, they are an earlier search's
let failure = null;
let doubted = true; // the index may have changed
let outages = 0; // in a row
let retrying, doubting; // timers
let lastKey = null;

const current = () => (results?.key === searchKey() ? results : null);

function draw(moved = false) {
  const [focused, fields] = [document.activeElement, about?.fields ?? []];
  const shown = failure ? current() : results;
  document.title = state.q ? `${state.q} – Clicksight` : "Clicksight";
  find("#results").ariaBusy = String(!current() && !failure);
  drawFilters(fields, results, moved);
  drawSummary(fields, current(), failure);
  drawTiles(shown, fields);
  drawViewer(shown, fields);
  drawKeywords(about, viewed());
  drawNotices();
  find("#more").hidden = !current()?.more;
  if (!focused.isConnected || !focused.checkVisibility()) {
    (find("dialog[open] .close") ?? find("#summary")).focus({ preventScroll: true });
  }
}

function drawNotices() {
  const refused = failure && !failure.passing;
  const narrowed = state.where.length || state.sort;
  const empty = current()?.hits.length === 0 && (state.where.length ? "No item passes these filters." : "Nothing was found.");
  const message = refused ? failure.message : empty || "";
  const widen = narrowed && button(state.where.length ? "Clear filters" : "Show the nearest", () => search({ where: [], sort: "" }));
  if (find("#notice").message !== message + narrowed) fill(find("#notice"), message && [message, widen]);
  Object.assign(find("#notice"), { message: message + narrowed, className: refused ? "error" : "" });
  const uppermost = [find("#keywords"), find("#viewer")].find((dialog) => dialog.open) ?? document.body;
  if (find(".messages").parentElement !== uppermost) uppermost.append(find(".messages")); // else a dialog would cover them
  find("#outage").hidden = !failure?.passing;
  find("#outage span").textContent = failure?.passing ? `${failure.message} Trying again…` : "";
}

function show(list) {
  const isNew = results?.key !== list.key;
  if (!isNew && differs(results, list)) toast("The catalogue has changed, so these results were refreshed.");
  const { scroll } = place();
  [results, failure] = [list, null];
  lists.delete(list.key);
  lists.set(list.key, list);
  if (lists.size > REMEMBERED) lists.delete(lists.keys().next().value);
  draw();
  if (isNew) scrollTo(0, scroll);
}

function wantsMore({ hits, more }) {
  if (!more || !state.view) return more && find("#more").getBoundingClientRect().top < innerHeight + 400;
  const at = hits.findIndex(({ item }) => item === state.view);
  return at < 0 ? !viewed() && hits.length < LOOKED_THROUGH : at >= hits.length - 3;
}

// A filter on a field that has gone would fail every search from now on.
function dropLostFields() {
  const isLost = (name) => name && !["id", "url", ...about.fields.map((field) => field.name)].includes(name);
  const sortedBy = state.sort.replace(/^-/, "").toLowerCase();
  const lost = [...state.where.map((condition) => parse(condition).field), sortedBy].find(isLost);
  if (!lost) return false;
  toast(`${label(lost)} can no longer be chosen, so it was left out.`);
  go({ where: state.where.filter((condition) => !isLost(parse(condition).field)), sort: isLost(sortedBy) ? "" : state.sort }, { replace: true });
  return true;
}

async function fetchLacking(signal, nextPage) {
  const checking = doubted;
  if (checking) about = await server.get("about", {}, signal);
  if (dropLostFields()) return;
  if (!current()) show(await fetchResults(state, about, place().loaded, signal));
  else if (checking && results.version !== about.version) show(await fetchResults(state, about, results.offset, signal));
  if (checking) doubted = false;
  if (nextPage && results.more) show(await withNextPage(results, about, signal));
  while (wantsMore(results)) show(await withNextPage(results, about, signal));
  if (results.version !== about.version && !checking) {
    const before = about.fields.map(({ name }) => name).join();
    about = await server.get("about", {}, signal);
    if (before !== about.fields.map(({ name }) => name).join()) show(await fetchResults(state, about, results.offset, signal));
  }
  if (state.view && !viewed()) {
    toast("That item is no longer among these results.");
    go({ view: "", panel: "" }, { replace: true });
  }
  failure = null;
  catchUp(outages > 0);
  outages = 0;
}

function failed(error) {
  const isAboutPicture = state.like ? error.status === 404 : state.photo && (error.status === 413 || error.message.startsWith("The picture"));
  if (isAboutPicture) {
    toast(state.like ? "That picture is no longer available, so the search goes on without it." : error.message);
    return go({ like: "", photo: "" }, { replace: true });
  }
  const again = !doubted && !error.passing; // it may have been asked about fields that have since gone
  doubted = true;
  if (again) return settle();
  failure = error;
  if (error.passing) retrying = setTimeout(settle, Math.min(500 * 2 ** ++outages, 10_000));
}

async function settle(nextPage = false) {
  clearTimeout(retrying);
  if (await loading.run((signal) => fetchLacking(signal, nextPage), failed)) draw();
}

// What is under way is left to finish, and during an outage the retries see to it.
function doubt() {
  clearTimeout(doubting);
  doubting = setTimeout(() => {
    if (loading.busy) return doubt();
    doubted = true;
    if (!failure?.passing) settle();
  }, 100);
}

function moved({ returned }) {
  const key = searchKey();
  const isNew = key !== lastKey;
  lastKey = key;
  if (isNew) {
    drawBox();
    if (!failure?.passing) failure = null;
    doubted ||= returned;
    if (returned && lists.has(key)) show(lists.get(key));
  }
  draw(true);
  if (isNew || !loading.busy) settle();
}

find(".brand").onclick = (event) => {
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search(BLANK);
  doubt();
};
find("#more").onclick = () => settle(true);
find("#outage button").onclick = () => settle();
const nearEnd = new IntersectionObserver(([entry]) => entry.isIntersecting && !loading.busy && !failure && settle(), { rootMargin: "400px" });
nearEnd.observe(find("#more"));
for (const event of ["doubt", "picturelost", "online"]) addEventListener(event, doubt);
document.addEventListener("visibilitychange", () => document.hidden || doubt());

// A page that is left open follows rebuilds and removals. A new price alone is not worth a search.
setInterval(async () => {
  const now = !document.hidden && about && (await server.get("about").catch(() => null));
  if (now && (now.generation !== about.generation || now.items !== about.items)) doubt();
}, 30_000);

follow(moved);
