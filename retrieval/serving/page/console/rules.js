// The owner's rules: listing, adding and removing them.

import { button, counted, fill, make } from "../dom.js";
import { addressOf, card, change, form, heading, loaded, nameOf, note, select, server, table, thumbnail } from "./parts.js";

// For each action: its name, whether it is on an item, and what its value means.
const ACTIONS = {
  pin: ["Pin", true, "Position"],
  boost: ["Boost", true, "Strength"],
  bury: ["Bury", true, "Strength"],
  hide: ["Hide", true, ""],
  synonym: ["Synonym", false, "Synonym"],
  nothing: ["Show nothing", false, ""],
};
const LISTED = 100;

export const ruleText = (rule) => [ACTIONS[rule.action][0], nameOf(rule), rule.value && `(${rule.value})`].filter(Boolean).join(" ");

export const withoutRule = ({ query, action, item, value }) => change("admin/rules/remove", { query, action, item, value }, "The rule is removed.");

function adding(reload) {
  const field = (name, label, placeholder = "") =>
    make("label", {}, make("span", {}, label), make("input", { name, placeholder, dir: "auto", maxLength: 1000, autocomplete: "off" }));
  const [query, item, value] = [field("query", "Query", "Empty for every query"), field("item", "Item", "Its id or SKU"), field("value", "")];
  const fit = () => {
    const [, onItem, meaning] = ACTIONS[action.value];
    item.hidden = item.control.disabled = !onItem;
    value.hidden = value.control.disabled = !meaning;
    value.firstChild.textContent = meaning;
  };
  const action = select({ name: "action", onchange: fit }, Object.entries(ACTIONS).map(([name, [label]]) => [name, label]));
  const add = async (values) => {
    if (!(await change("admin/rules", values, "The rule applies."))) return;
    for (const { control } of [item, value]) control.value = "";
    reload();
  };
  fit();
  return form(add, make("label", {}, make("span", {}, "Action"), action), query, item, value, make("button", { className: "primary" }, "Add"));
}

function listing(all, part, reload) {
  const wanted = all.toReversed().filter((rule) => [rule.query, rule.item, rule.title, rule.value].join(" ").toLowerCase().includes(part.toLowerCase()));
  const row = (rule) => [
    rule.query ? make("a", { href: addressOf("compare", { q: rule.query }), dir: "auto" }, rule.query) : make("span", { className: "faint" }, "Every query"),
    ACTIONS[rule.action][0],
    rule.item && make("span", { className: "item" }, thumbnail(rule.id), make("span", { dir: "auto" }, nameOf(rule), rule.gone && " (not in the index)")),
    rule.value,
    button("Remove", async () => (await withoutRule(rule)) && reload(), { ariaLabel: `Remove ${ruleText(rule)} for ${rule.query || "every query"}` }),
  ];
  if (!wanted.length) return note(all.length ? "No rule has that in it." : "There are none yet. Add one above, or pin and hide items under Compare.");
  return [
    table("Rules", ["Query", "Action", "Item", "Value", ["Change", "number"]], wanted.slice(0, LISTED).map(row)),
    wanted.length > LISTED && note(`These are the newest ${LISTED} of ${counted(wanted.length, "rule")}.`),
  ];
}

export function rules() {
  const finder = make("input", { type: "search", placeholder: "Find a rule", ariaLabel: "Find a rule" });
  const reload = () => content.reload();
  const content = loaded(async (signal) => {
    const [all, list] = [await server.get("admin/rules", {}, signal), make("div")];
    (finder.oninput = () => fill(list, listing(all, finder.value, reload)))();
    return list;
  });
  const inForce = make("section", { className: "card" }, make("div", { className: "heading" }, make("h2", {}, "In force"), finder), content);
  return [heading("Rules"), note("They apply within a second, and outlast rebuilds and new models."), card("Add a rule", adding(reload)), inForce];
}
