// A figure by day, with a mark wherever another model went live.

import { make } from "../dom.js";
import { moment } from "./parts.js";

const DAY = 86_400_000;
const FEWEST_DAYS = 7;
const dayName = (day) => new Date(day).toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" });

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The top of the axis: a round number, whose half is round too.
function ceiling(highest) {
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= highest);
}

function bars(heights) {
  return heights.map((height, place) => shape("rect", { x: place + 0.15, y: 1 - height, width: 0.7, height }));
}

// A day without searches has no rate, and leaves a gap.
function line(heights) {
  const point = (height, place) => `${place + 0.5} ${1 - height}`;
  const through = heights.map((height, place) => (height === null ? "" : `${(heights[place - 1] ?? null) === null ? "M" : "L"}${point(height, place)}`));
  const dots = heights.map((height, place) => (height === null ? "" : `M${point(height, place)}h0`));
  return [shape("path", { d: through.join("") }), shape("path", { d: dots.join(""), class: "dots", "stroke-width": heights.length > 14 ? 4 : 7 })];
}

function mark({ time, model }, days) {
  const element = make("span", { className: "mark", title: `Model ${model} went live on ${moment(time)}` });
  element.style.left = `${(100 * (new Date(time) - new Date(days[0].day))) / DAY / days.length}%`;
  return element;
}

export function plot({ title, name, format, isRate }, report) {
  const { total } = report;
  const first = report.days.findIndex((day, place) => day.searches || day.purchases || place >= report.days.length - FEWEST_DAYS);
  const days = report.days.slice(first); // a new shop's few days get the whole width
  const changes = report.model_changes.filter(({ time }) => time >= days[0].day);
  const values = days.map((day) => day[name]);
  const top = ceiling(Math.max(...values, isRate ? 0.02 : 2));
  const heights = values.map((value) => (value === null ? null : value / top));
  const drawing = shape("svg", { viewBox: `0 0 ${days.length} 1`, preserveAspectRatio: "none" }, ...(isRate ? line : bars)(heights));
  const reading = make("span", { className: "faint" });
  const area = make("div", { className: "area" }, drawing, changes.map((own) => mark(own, days)));
  area.onpointermove = ({ clientX }) => {
    const { left, width } = area.getBoundingClientRect();
    const day = days[Math.floor(((clientX - left) / width) * days.length)];
    reading.textContent = day ? `${dayName(day.day)}: ${format(day[name])}` : "";
  };
  area.onpointerleave = () => (reading.textContent = "");
  const labels = (className, texts) => make("div", { className }, texts.map((text) => make("span", {}, text)));
  const ends = [days[0], days.at(-1)].map(({ day }) => dayName(day));
  const ariaLabel = `${title} by day, from ${ends.join(" to ")}; the table below has the figures`;
  return make(
    "section",
    { className: "card" },
    make("h2", {}, title),
    make("p", { className: "figure" }, make("strong", {}, format(total[name])), reading),
    make("div", { className: "plot", role: "img", ariaLabel }, labels("y", [top, top / 2, 0].map(format)), area, labels("x", ends)),
  );
}
