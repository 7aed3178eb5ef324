// What the console's sections are built from.

import { Client, Failure, Latest, parameters, pictureAddress } from "../api.js";
import { button, fill, find, make, toast } from "../dom.js";

export const server = new Client("clicksight-admin-key", 600); // a large index is slow to roll back

export const number = (value) => Math.round(value).toLocaleString();
export const percent = (rate) => (rate === null ? "–" : rate.toLocaleString([], { style: "percent", maximumFractionDigits: 1 }));
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const nameOf = (hit) => hit.title ?? hit.item;

export const addressOf = (section, values) => `#${section}?${parameters(values)}`;

export function visit(section, values) {
  if (location.hash === addressOf(section, values)) dispatchEvent(new Event("hashchange"));
  else location.hash = addressOf(section, values);
}

export const note = (...text) => make("p", { className: "faint" }, ...text);

export const heading = (title, ...controls) => make("div", { className: "heading" }, make("h1", { tabIndex: -1, dir: "auto" }, title), ...controls);

export const card = (title, ...content) => make("section", { className: "card" }, make("h2", {}, title), ...content);

export const select = (properties, options, chosen) =>
  make("select", properties, options.map(([value, text]) => make("option", { value, selected: value === chosen }, text)));

export function form(submit, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return make("form", { className: "controls", onsubmit }, ...content);
}

// A column's name is that of its cells' class too if it is given as [name, class].
export function table(label, columns, rows) {
  const cell = (tag) => (content, place) => make(tag, { className: Array.isArray(columns[place]) ? columns[place][1] : "" }, content);
  const head = make("thead", {}, make("tr", {}, columns.map((column) => [column].flat()[0]).map(cell("th"))));
  const body = make("tbody", {}, rows.map((row) => make("tr", {}, row.map(cell("td")))));
  return make("div", { className: "table", role: "group", ariaLabel: label, tabIndex: 0 }, make("table", {}, head, body));
}

// The focus goes to the element with the same id, or else to the heading.
export function keepingFocus(parent, change) {
  const focused = parent.contains(document.activeElement) && document.activeElement;
  change();
  if (focused && !focused.isConnected) (document.getElementById(focused.id) ?? find("h1")).focus({ preventScroll: true });
}

// An element that `work` fills from the server, and fills again on `reload`. A failure shows in its place.
export function loaded(work) {
  const latest = new Latest();
  const element = make("div", { className: "loaded" }, note("Loading…"));
  const show = (...content) => keepingFocus(element, () => fill(element, ...content));
  const failed = ({ message }) => show(make("p", { className: "error", role: "alert" }, message), button("Try again", element.reload));
  element.reload = async () => {
    element.ariaBusy = "true";
    if (await latest.run(async (signal) => show(await work(signal)), failed)) element.ariaBusy = "false";
  };
  element.reload();
  return element;
}

// Sends a change, and says how it went.
export async function change(route, value, done) {
  try {
    await server.post(route, value);
    if (done) toast(done);
    return true;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    toast(error.status ? error.message : `${error.message} The change may not have been made.`);
    return false;
  }
}

export function confirmed(question, consequence, action) {
  const dialog = find("#confirm");
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("p").textContent = consequence;
  dialog.querySelector(".primary").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(Boolean(dialog.returnValue))));
}

// An <img> cannot send a header, and the admin key must never be in an address, so pictures are fetched.
export function thumbnail(id) {
  const frame = make("span", { className: "frame" });
  const show = (blob) => {
    const image = make("img", { alt: "", src: URL.createObjectURL(blob), onload: () => URL.revokeObjectURL(image.src) });
    frame.append(image);
  };
  if (id) server.request(pictureAddress("thumbnails", id)).then(show, () => {}); // the frame shows that there is none
  return frame;
}
