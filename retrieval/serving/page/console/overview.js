// How search is doing with its users.

import { button, counted, make } from "../dom.js";
import { addressOf, card, heading, loaded, moment, note, number, percent, select, server, table, visit } from "./parts.js";
import { plot } from "./plots.js";

const FIGURES = [
  { title: "Searches", name: "searches", format: number },
  { title: "Click rate", name: "click_rate", format: percent, isRate: true },
  { title: "Purchases", name: "purchases", format: number },
  { title: "No match", name: "no_match_rate", format: percent, isRate: true },
];
const FIRST = 8; // queries, until all are asked for

function queries(title, explanation, rows, columns) {
  const link = ({ query }) => make("a", { href: addressOf("compare", { q: query }), dir: "auto" }, query);
  const names = ["Query", ...Object.keys(columns).map((name) => [name, "number"])];
  const listed = (some) => table(title, names, some.map((row) => [link(row), ...Object.values(columns).map((cell) => cell(row))]));
  const first = rows.length ? listed(rows.slice(0, FIRST)) : make("p", { className: "none" }, "None in these days.");
  const more = button(`Show all ${rows.length}`, () => {
    const all = listed(rows);
    first.replaceWith(all);
    more.remove();
    all.focus({ preventScroll: true });
  }, { className: "link" });
  return card(title, note(explanation), first, rows.length > FIRST && more);
}

function byDay({ days, model_changes }) {
  const models = (day) => model_changes.filter(({ time }) => time.startsWith(day)).map(({ model, time }) => `${model} (${moment(time)})`);
  const rows = days.toReversed().map((day) => [
    day.day,
    ...FIGURES.map(({ name, format }) => format(day[name])),
    day.revenue.toLocaleString([], { maximumFractionDigits: 2 }),
    models(day.day).join(", "),
  ]);
  const columns = ["Day (UTC)", ...[...FIGURES.map(({ title }) => title), "Revenue"].map((title) => [title, "number"]), "New model"];
  return make("details", { className: "card" }, make("summary", {}, "The figures for each day"), table("Days", columns, rows));
}

function report(found) {
  const searches = (row) => number(row.searches);
  const recently = found.recent_days === 1 ? "today" : `in the last ${counted(found.recent_days, "day")}`;
  return [
    !found.total.searches && make("p", { className: "banner" }, "No search was recorded in these days. Try some on the ", make("a", { href: "./" }, "search page"), ", or ", make("a", { href: "#judge" }, "judge a few queries"), " to see how good search is."),
    make("div", { className: "plots" }, FIGURES.map((figure) => plot(figure, found))),
    make("p", { className: "faint legend" }, "A new model went live"),
    make(
      "div",
      { className: "lists" },
      queries("Top queries", "The most searched.", found.top, { Searches: searches, "Click rate": (row) => percent(row.click_rate) }),
      queries("Failing queries", "Nothing matches, or hardly anyone clicks.", found.failing, { Searches: searches, Problem: (row) => row.problem }),
      queries("Rising queries", `Searched far more ${recently} than before.`, found.rising, { Lately: (row) => number(row.recent), Expected: (row) => number(row.expected) }),
    ),
    byDay(found),
  ];
}

export function overview({ days = "30" }) {
  const periods = [...new Set(["7", "30", "90", "365", days])].map((count) => [count, `Last ${count} days`]);
  const period = select({ id: "days", ariaLabel: "Period", onchange: () => visit("overview", { days: period.value }) }, periods, days);
  return [heading("How search is doing", period), loaded(async (signal) => report(await server.get("admin/traffic", { days }, signal)))];
}
