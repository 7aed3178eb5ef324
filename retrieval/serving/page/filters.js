// The filter panel. A field's controls are made once, so an answer that arrives never disturbs someone typing.

import { state } from "./address.js";
import { Latest, pause } from "./api.js";
import { search } from "./box.js";
import { label, parse, spelledOut } from "./conditions.js";
import { button, find, make, sync } from "./dom.js";
import { server } from "./shop.js";

const SHOWN = 7; // values, until more are asked for
const SIZES = ["xxs", "xs", "s", "m", "l", "xl", "xxl", "2xl", "xxxl", "3xl", "4xl"];
const panel = find("#fields");
let understood = null;

const applied = (field) => [...state.where, ...(understood?.where ?? [])].map(parse).filter((own) => own.field === field.name);
const same = (one, other) => one.toLowerCase() === other.toLowerCase();

// Bounds that have been typed and not yet applied go along.
export function refilter(isDropped, added = []) {
  const drafts = [...panel.children].flatMap((fieldset) => fieldset.drafts?.() ?? []);
  const goes = (condition) => isDropped(condition) || drafts.some((draft) => draft.replaces(parse(condition)));
  const change = understood?.where.some(goes)
    ? spelledOut(state, understood, (part, kind) => kind === "where" && goes(part))
    : { where: state.where.filter((condition) => !goes(condition)) };
  search({ ...change, where: [...change.where, ...drafts.flatMap((draft) => draft.conditions), ...added] });
}

// Leaving a box applies nothing: the results would change under the pointer, between its press and its release.
function range(field) {
  const ends = [">", "<"].map((sign, end) => ({
    sign,
    applied: "",
    input: make("input", {
      type: field.kind === "date" ? "date" : "text",
      inputMode: "decimal",
      placeholder: `${end ? "to" : "from"} ${field.extent[end].replace(/[.,]00?$/, "")}`,
      ariaLabel: `${label(field.name)} ${end ? "up to" : "from"}`,
    }),
  }));
  const edited = () => ends.filter((end) => end.input.value.trim() !== end.applied);
  const apply = make("button", { className: "primary", hidden: true }, "Apply");
  const form = make("form", { className: `range ${field.kind}` }, ends.map((end) => end.input), apply);
  form.oninput = () => (apply.hidden = !edited().length);
  form.onsubmit = (event) => {
    event.preventDefault();
    refilter(() => false);
  };
  const drafts = () =>
    edited().map(({ sign, input }) => ({
      replaces: (condition) => condition.field === field.name && condition.sign[0] === sign,
      conditions: input.value.trim() ? [`${field.name}${sign}=${input.value.trim()}`] : [],
    }));
  const draw = (_, moved) => {
    for (const end of ends) {
      const value = applied(field).find(({ sign }) => sign[0] === end.sign)?.value ?? "";
      if (moved || value !== end.applied) end.input.value = value;
      end.applied = end.input.type === "date" && moved ? end.input.value : value;
    }
    form.oninput();
  };
  return make("fieldset", { draw, drafts }, make("legend", {}, label(field.name)), form);
}

function inOrder(values) {
  const rank = ({ value }) => (SIZES.includes(value.toLowerCase()) ? SIZES.indexOf(value.toLowerCase()) - SIZES.length : Number(value));
  return values.every((entry) => Number.isFinite(rank(entry))) ? values.toSorted((one, other) => rank(one) - rank(other)) : values;
}

function choices(field) {
  const finding = new Latest();
  const finder = make("input", { type: "search", placeholder: "Find…", ariaLabel: `Find in ${label(field.name)}` });
  const rows = make("div", { className: "choices" });
  const note = make("p", { className: "faint", role: "status" });
  let [counts, found, unfolded] = [[], null, false];
  const fold = button("", () => {
    unfolded = !unfolded;
    finder.value = "";
    look();
  }, { className: "link" });

  function row({ value }) {
    const isThis = (own) => own.field === field.name && own.sign === "=" && same(own.value, value);
    const onchange = ({ target }) => refilter((condition) => isThis(parse(condition)), target.checked ? [`${field.name}=${value}`] : []);
    return make("label", { className: "choice", title: value }, make("input", { type: "checkbox", onchange }), make("span", { dir: "auto" }, value), make("small"));
  }

  function show() {
    const ticked = applied(field).filter(({ sign }) => sign === "=");
    const isTicked = (entry) => ticked.some(({ value }) => same(value, entry.value));
    const lacking = ticked.filter(({ value }) => !counts.some((entry) => same(entry.value, value)));
    const folds = counts.length > SHOWN + 2;
    const listed = inOrder(found ?? [...lacking, ...counts.filter((entry, place) => unfolded || !folds || place < SHOWN || isTicked(entry))]);
    sync(rows, listed, ({ value }) => value, row).forEach((element, place) => {
      element.firstChild.checked = isTicked(listed[place]);
      element.lastChild.textContent = listed[place].count?.toLocaleString() ?? "";
    });
    Object.assign(fold, { hidden: !folds, ariaExpanded: String(unfolded), textContent: unfolded ? "Show fewer" : "Show more" });
    finder.hidden = !(folds && unfolded) && !found;
    note.textContent = found?.length === 0 ? "No such value among the matches." : "";
    fieldset.hidden = !listed.length && !found;
  }

  function look() {
    finding.stop();
    if (!finder.value.trim()) found = null;
    show();
    if (!finder.value.trim()) return;
    const work = async (signal) => {
      await pause(120, signal);
      const { q, like, where, literal, photo } = state;
      const { values } = await server.get("values", { field: field.name, containing: finder.value, where, ...(!photo && { q, like, literal }) }, signal);
      found = photo ? values.map(({ value }) => ({ value })) : values; // the counts of a photo's matches would need it sent again
      show();
    };
    finding.run(work, (failure) => (note.textContent = failure.message));
  }

  function draw(results) {
    const changed = counts !== (counts = results?.counts[field.name] ?? []);
    changed ? look() : show();
  }

  finder.oninput = look;
  const fieldset = make("fieldset", { draw }, make("legend", {}, label(field.name)), finder, rows, note, fold);
  return fieldset;
}

// `moved` says that the address has changed, so a box must show what is applied and nothing else.
export function drawFilters(fields, results, moved) {
  understood = results?.state.q === state.q && results.state.literal === state.literal ? results.understood : null;
  const shown = fields.filter(({ kind }) => kind !== "text").toSorted((one, other) => (other.kind === "price") - (one.kind === "price"));
  const build = (field) => (field.kind === "choice" ? choices : range)(field);
  for (const fieldset of sync(panel, shown, ({ name, kind, extent }) => [name, kind, kind !== "choice" && extent].join(), build)) {
    fieldset.draw(results, moved);
  }
  find("#collapse").checked = state.collapse;
  find("#filters summary").textContent = state.where.length ? `Filters (${state.where.length})` : "Filters";
}

find("#collapse").onchange = ({ target }) => search({ collapse: target.checked });
const wide = matchMedia("(min-width: 721px)");
(wide.onchange = () => (find("#filters").open = wide.matches))();
