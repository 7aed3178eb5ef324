// Grading a query's pooled results with the keyboard. Each grade is saved as it is given.

import { button, counted, make, neighbour, toast } from "../dom.js";
import { addressOf, card, change, form, heading, loaded, nameOf, note, server, thumbnail, visit } from "./parts.js";

const GRADES = ["Wrong", "Partly", "Right"];
const KEYS = [["2", "right"], ["1", "partly"], ["0", "wrong"], ["⌫", "take back"], ["← ↑ → ↓", "move"], ["R", "the rest are wrong"], ["N", "next query"]];
const SOURCES = { traffic: "from traffic", catalogue: "from the catalogue" };
const passed = new Set(); // queries that were left without a grade
let saving = Promise.resolve(); // grades go one after another, so the last one given is the one kept

function grading({ query, hits, grades }, next) {
  const given = new Map(Object.entries(grades));
  const saved = new Map(given);
  const progress = make("p", { className: "faint", role: "status" });
  let unsaved = 0;

  function draw() {
    tiles.forEach((tile, place) => {
      const grade = given.get(hits[place].item) ?? null;
      tile.dataset.grade = grade ?? "";
      tile.querySelectorAll("button").forEach((own) => (own.ariaPressed = String(Number(own.value) === grade)));
    });
    const graded = hits.filter(({ item }) => (given.get(item) ?? null) !== null).length;
    progress.textContent = `${graded} of ${hits.length} graded${unsaved ? ", saving…" : graded ? ", and saved" : ""}`;
  }

  function grade(some, value) {
    for (const { item } of some) given.set(item, value);
    unsaved++;
    draw();
    saving = saving.then(async () => {
      const stored = await change("admin/grades", { query, grades: Object.fromEntries(some.map(({ item }) => [item, value])) });
      for (const { item } of stored ? some : []) saved.set(item, value);
      if (!--unsaved) for (const { item } of hits) given.set(item, saved.get(item) ?? null); // what was not stored is not shown
      draw();
    });
  }

  const ungraded = () => hits.filter(({ item }) => (given.get(item) ?? null) === null);
  const restAreWrong = () => ungraded().length && grade(ungraded(), 0);

  const tiles = hits.map((hit, place) => {
    const choose = (label, value) => button(label, () => (grade([hit], value), tiles[place].focus()), { value, tabIndex: -1 });
    const facts = Object.entries(hit.fields).filter(([name]) => !["id", "url"].includes(name)).map(([, value]) => value);
    const text = [make("span", { className: "caption", dir: "auto" }, nameOf(hit)), make("small", { className: "caption faint" }, facts.join(" · "))];
    return make("li", { tabIndex: 0, ariaLabel: nameOf(hit) }, thumbnail(hit.id), text, make("div", { className: "grades" }, GRADES.map(choose).reverse()));
  });

  function onkeydown(event) {
    const place = tiles.indexOf(event.target);
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.code.match(/^(?:Digit|Numpad)([012])$/)?.[1] ?? event.key.toLowerCase(); // a French keyboard needs Shift for digits
    if (key === "n") next();
    else if (key === "r") restAreWrong();
    else if (place < 0) return;
    else if (/^[012]$/.test(key)) {
      grade([hits[place]], Number(key));
      (tiles[place + 1] ?? onward).focus();
    } else if (key === "backspace" || key === "delete") grade([hits[place]], null);
    else if (key.startsWith("arrow")) neighbour(tiles, event.target, event.key)?.focus();
    else return;
    event.preventDefault();
  }

  const onward = button("Next query", next, { className: "primary" });
  const title = make("h2", { dir: "auto" }, `“${query}”`);
  const top = make("div", { className: "heading" }, make("div", {}, title, progress), make("div", { className: "controls" }, button("The rest are wrong", restAreWrong), onward));
  const keys = make("p", { className: "keys faint" }, KEYS.map(([key, meaning]) => make("span", {}, make("kbd", {}, key), ` ${meaning}`)));
  draw();
  const start = tiles[hits.indexOf(ungraded()[0])] ?? onward;
  requestAnimationFrame(() => document.activeElement.matches("input") || start.focus({ preventScroll: true }));
  return make("section", { className: "card", onkeydown }, top, keys, hits.length ? make("ul", { className: "pool" }, tiles) : note("Nothing is found."));
}

function queue(topics, query) {
  const entry = ({ query: own, source, grades }) => {
    const link = make("a", { href: addressOf("judge", { q: own }), ariaCurrent: own === query ? "true" : null, dir: "auto" }, own);
    return make("li", {}, link, make("small", { className: "faint" }, SOURCES[source] ?? counted(grades, "grade")));
  };
  const [judged, waiting] = [true, false].map((wanted) => topics.filter(({ source }) => (source === "judged") === wanted));
  const own = form(({ q }) => q.trim() && visit("judge", { q: q.trim() }), make("input", { name: "q", dir: "auto", maxLength: 1000, ariaLabel: "A query of your own", placeholder: "A query of your own" }));
  return make(
    "div",
    { className: "queue" },
    card("To judge", own, make("ul", {}, waiting.slice(0, 10).map(entry))),
    judged.length > 0 && card(`Judged (${judged.length.toLocaleString()})`, make("ul", {}, judged.map(entry))),
  );
}

export function judge({ q }) {
  const content = loaded(async (signal) => {
    await saving;
    const topics = await server.get("admin/topics", {}, signal);
    const waiting = () => topics.filter(({ source, query }) => source !== "judged" && !passed.has(query));
    const query = q ?? waiting()[0]?.query;
    const next = () => {
      passed.add(query);
      waiting().length ? visit("judge", { q: waiting()[0].query }) : toast("No more queries are waiting. Type one of your own.");
    };
    if (query && content.isConnected) history.replaceState(null, "", addressOf("judge", { q: query }));
    const pool = query ? grading(await server.get("admin/pool", { q: query }, signal), next) : note("There are no searches or titles to draw queries from. Type one of your own.");
    return make("div", { className: "judging" }, pool, queue(topics, query));
  });
  return [heading("Judge results"), note("These are the first results of each model, shuffled. Your grades score every model in ", make("code", {}, "clicksight eval"), ", and stop a worse one from being published."), content];
}
