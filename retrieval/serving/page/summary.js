// What lies above the results: how many match, their order, and every part of the search, each removable.

import { state } from "./address.js";
import { search } from "./box.js";
import { describe, label, spelledOut } from "./conditions.js";
import { button, counted, find, make, sync } from "./dom.js";
import { refilter } from "./filters.js";

const ORDERS = { price: ["low to high", "high to low"], number: ["lowest first", "highest first"], date: ["oldest first", "newest first"] };
const plain = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();

function headline({ total, understood, state: { q, like, photo } }) {
  if (!q && !like && !photo) return counted(total, "item");
  const subject = [understood.text && `“${understood.text}”`, (like || photo) && "this picture"].filter(Boolean).join(" and ");
  return `${total ? counted(total, "match", "matches") : "No match"}${subject && ` for ${subject}`}`;
}

function parts(understood) {
  const chip = (text, remove, className = "") => ({ text, remove, className: `chip ${className}`, ariaLabel: `Remove ${text}` });
  const link = (text, remove) => ({ text, remove, className: "link" });
  const filter = (condition, className) => chip(describe(condition), () => refilter((other) => other === condition), className);
  const unwanted = (phrase) =>
    chip(`Without ${phrase}`, () => search(spelledOut(state, understood, (part, kind) => kind === "without" && part === phrase)), "understood");
  return [
    ...(understood?.where ?? []).filter((condition) => !state.where.includes(condition)).map((condition) => filter(condition, "understood")),
    ...(understood?.without ?? []).map(unwanted),
    ...state.where.map((condition) => filter(condition)),
    state.collapse && chip("Copies hidden", () => search({ collapse: false })),
    state.where.length > 1 && link("Clear filters", () => search({ where: [] })),
    understood && plain(understood.text) !== plain(state.q) && link("Search as typed", () => search({ q: state.q, literal: true })),
    state.literal && state.q && chip("As typed", () => search({ literal: false })),
  ].filter(Boolean);
}

function drawOrders(fields) {
  const orders = fields.flatMap(({ name, kind }) => (ORDERS[kind] ?? []).map((text, down) => [`${down ? "-" : ""}${name}`, `${label(name)}: ${text}`]));
  if (state.sort && !orders.some(([value]) => value === state.sort)) orders.push([state.sort, label(state.sort)]);
  sync(find("#sort"), [["", "Best match"], ...orders], ([value]) => value, ([value, text]) => make("option", { value }, text));
  find("#sort").value = state.sort;
  find("#sort").parentElement.hidden = !orders.length;
}

// `results` is null until those of the present search are there.
export function drawSummary(fields, results, failed) {
  if (results || failed) find("#summary").textContent = results ? headline(results) : "No results";
  const entries = parts(results?.understood);
  const build = ({ text, className, ariaLabel }) => button(make("span", { dir: "auto" }, text), null, { className, ariaLabel });
  sync(find("#parts"), entries, ({ text, className }) => className + text, build).forEach((element, place) => {
    element.onclick = entries[place].remove;
  });
  drawOrders(fields);
  find("#truncated").hidden = !results?.truncated;
}

find("#sort").onchange = ({ target }) => search({ sort: target.value });
