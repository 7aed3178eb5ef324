// One query under two models, side by side: why each item ranks where it does, and buttons to pin or hide it.

import { describe } from "../conditions.js";
import { button, counted, make } from "../dom.js";
import { modelName } from "./models.js";
import { addressOf, change, form, heading, loaded, nameOf, note, select, server, thumbnail, visit } from "./parts.js";
import { ruleText, withoutRule } from "./rules.js";

const REASONS = {
  picture: "how well the picture fits the query",
  text: "the query's words in the title and fields",
  feedback: "words that the best-looking items share",
  without: "the picture shows what the query does not want",
  code: "the query holds this item's code",
  clicks: "what users chose for this and similar queries",
  rules: "a boost or a burial",
  pin: "your pin",
  "no match": "lowered below the matches",
};

const classOf = (name) => `part-${name.replace(/\W/g, "")}`;

function why(hit, largest) {
  const parts = Object.entries(hit.explain).filter(([, value]) => Math.abs(value) >= 0.0005);
  const piece = ([name, value]) => {
    const element = make("span", { className: classOf(name) });
    element.style.width = `${(100 * value) / largest}%`;
    return element;
  };
  const figure = ([name, value]) =>
    make("span", { className: classOf(name), title: REASONS[name] ?? "" }, `${name} ${value.toFixed(3).replace("-", "−")}`);
  return [make("div", { className: "bar" }, parts.filter(([, value]) => value > 0).map(piece)), make("div", { className: "parts" }, parts.map(figure))];
}

function legend(answers) {
  const used = Object.entries(REASONS).filter(([name]) => answers.some(({ hits }) => hits.some((hit) => name in hit.explain)));
  const entry = ([name, meaning]) => make("span", {}, make("strong", { className: classOf(name) }, name), ` ${meaning}`);
  return make("p", { className: "meanings faint" }, used.map(entry));
}

function movement(place, elsewhere) {
  const [className, text, title] =
    elsewhere < 0 ? ["up", "only here", "Not among the other model's first results"]
    : elsewhere > place ? ["up", `▲ ${elsewhere - place}`, "Higher than under the other model"]
    : elsewhere < place ? ["faint", `▼ ${place - elsewhere}`, "Lower than under the other model"]
    : [];
  return text && make("small", { className, title }, text);
}

function ranking(side, answer, other, steer) {
  const positive = (hit) => Object.values(hit.explain).reduce((sum, value) => sum + Math.max(value, 0), 0);
  const largest = Math.max(...answer.hits.map(positive));
  const row = (hit, place) => {
    const pin = answer.rules.find((rule) => rule.action === "pin" && rule.item === hit.item);
    const action = (label, name, onclick) => button(label, onclick, { id: `${side}-${name}-${hit.item}`, ariaLabel: `${label} ${nameOf(hit)}` });
    const actions = steer && [
      pin ? action("Unpin", "pin", () => steer.remove(pin)) : action("Pin", "pin", () => steer.add("pin", hit)),
      action("Hide", "hide", () => steer.add("hide", hit)),
    ];
    const moved = other && movement(place, other.hits.findIndex(({ item }) => item === hit.item));
    const title = make("div", { className: "name" }, make("span", { dir: "auto" }, nameOf(hit)), moved);
    const isFirstRelated = !hit.match && (answer.hits[place - 1]?.match ?? true);
    return make(
      "li",
      {},
      isFirstRelated && make("p", { className: "divide" }, "Related, not matches"),
      make("span", { className: "place" }, place + 1),
      thumbnail(hit.id),
      make("div", { className: "why" }, title, why(hit, largest)),
      make("div", { className: "steer" }, actions),
    );
  };
  return answer.hits.length ? make("ol", { className: "ranking" }, answer.hits.map(row)) : note("Nothing is found.");
}

function steering(answer, q, reload) {
  const query = answer.understood.text; // rules go by the text that is left once filters are taken out
  if (q && !query) return null; // such a rule would be for every query
  const pins = answer.rules.filter(({ action }) => action === "pin").map(({ value }) => Number(value || 1));
  return {
    async add(action, hit) {
      const value = action === "pin" ? String(Math.max(0, ...pins) + 1) : "";
      const done = `${nameOf(hit)} is ${action === "pin" ? `pinned at ${value}` : "hidden"} for ${query ? `“${query}”` : "every query"}.`;
      if (await change("admin/rules", { query, action, item: hit.item, value }, done)) reload();
    },
    remove: async (rule) => (await withoutRule(rule)) && reload(),
  };
}

function reading({ understood, rules }, q, steer) {
  const parts = [`“${understood.text}”`, ...understood.where.map(describe), ...understood.without.map((phrase) => `without ${phrase}`)];
  const undo = (rule) => button(make("span", { dir: "auto" }, ruleText(rule)), () => steer.remove(rule), { className: "chip", ariaLabel: `Remove: ${ruleText(rule)}` });
  return [
    understood.text !== q && note(`Understood as ${parts.join(", ")}.`),
    steer && rules.length > 0 && make("div", { className: "controls" }, make("span", { className: "faint" }, "Rules for this query:"), rules.map(undo)),
  ].filter(Boolean);
}

async function sideBySide({ q, ...asked }, signal, reload) {
  const { models } = await server.get("admin/models", {}, signal);
  const options = [...models.map((model) => [model.model, modelName(model)]), ...(models.some(({ trained }) => !trained) ? [] : [["untrained", "Untrained"]])];
  const withRole = (role) => models.find((model) => model.role === role)?.model;
  const usual = { left: withRole("live"), right: withRole("candidate") ?? withRole("previous") ?? options.at(-1)[0] };
  const sides = options.length > 1 ? ["left", "right"] : ["left"];
  const chosen = Object.fromEntries(sides.map((side) => [side, options.some(([value]) => value === asked[side]) ? asked[side] : usual[side]]));
  const answers = await Promise.all(sides.map((side) => server.get("admin/results", { q, model: chosen[side] }, signal).catch((error) => {
    if (!error.status || error.passing) throw error;
    return { refusal: error.message };
  })));
  const answered = answers.filter((answer) => !answer.refusal);
  const steer = answered.length > 0 && steering(answered[0], q, reload);
  const column = (side, place) => {
    const [answer, other] = [answers[place], answered.find((own) => own !== answers[place])];
    const onchange = ({ target }) => visit("compare", { q, ...chosen, [side]: target.value });
    const picker = select({ id: side, ariaLabel: `Model on the ${side}`, onchange }, options, chosen[side]);
    const top = make("div", { className: "heading" }, picker, !answer.refusal && note(counted(answer.total, "match", "matches")));
    return make("div", { className: "card" }, top, answer.refusal ? make("p", { className: "error" }, answer.refusal) : ranking(side, answer, other, steer));
  };
  return [
    ...(answered.length ? reading(answered[0], q, steer) : []),
    sides.length === 1 && note("There is one model so far. After training, two are shown side by side."),
    legend(answered),
    make("div", { className: "sides" }, sides.map(column)),
  ];
}

export function compare({ q = "", left, right }) {
  const box = make("input", { id: "compared", name: "q", value: q, dir: "auto", maxLength: 1000, ariaLabel: "Query", placeholder: "A query" });
  const judging = q && make("a", { href: addressOf("judge", { q }), className: "button" }, "Judge it");
  const asking = form((values) => visit("compare", { q: values.q.trim(), left, right }), box, make("button", { id: "show", className: "primary" }, "Show"), judging);
  const results = q ? loaded((signal) => sideBySide({ q, left, right }, signal, () => results.reload())) : note("Type a query, or choose one in the overview. Searches here are not recorded.");
  return [heading("Compare models on a query"), asking, results];
}
