// The search box: its completions, and the ways to search by a picture.

import { go, photos, searchKey, state } from "./address.js";
import { Latest, pause } from "./api.js";
import { fill, find, make } from "./dom.js";
import { picture, server } from "./shop.js";

export const box = find("#query");
const list = find("#completions");
const completing = new Latest();

// Any change to the search takes along the words in the box, even if they have not been sent yet.
export function search(change = {}, options) {
  const q = change.q ?? box.value.trim();
  offer([]);
  go({ q, literal: state.literal && q === state.q, view: "", panel: "", ...change }, options);
  box.value = state.q;
}

export function drawBox() {
  box.value = state.q;
  offer([]);
  const photo = photos.get(state.photo);
  const alt = "The picture searched by";
  find("#like").hidden = !(state.like || photo);
  fill(find("#like .frame"), photo ? make("img", { alt, src: photo.preview }) : state.like && picture("thumbnails", state.like, { alt }));
}

function offer(texts) {
  completing.stop();
  const option = (text, place) =>
    make("li", { id: `completion-${place}`, role: "option", dir: "auto", onclick: () => submit({ q: text }) }, text);
  fill(list, texts.map(option));
  list.hidden = !texts.length;
  box.ariaExpanded = String(!list.hidden);
  highlight(null);
}

function highlight(chosen) {
  for (const option of list.children) option.ariaSelected = String(option === chosen);
  chosen ? box.setAttribute("aria-activedescendant", chosen.id) : box.removeAttribute("aria-activedescendant");
}

function submit(change) {
  if (matchMedia("(pointer: coarse)").matches) find("#summary").focus(); // puts the keyboard away
  const before = searchKey();
  search(change);
  if (searchKey() === before) dispatchEvent(new Event("doubt")); // asking again should give today's answer
}

box.oninput = () => {
  highlight(null);
  if (!box.value.trim()) return offer([]);
  const complete = async (signal) => {
    await pause(80, signal);
    offer((await server.get("suggest", { q: box.value }, signal)).suggestions);
  };
  completing.run(complete, () => offer([]));
};
box.onblur = () => offer([]);
list.onpointerdown = (event) => event.preventDefault(); // the box keeps the focus
box.onkeydown = (event) => {
  if (event.isComposing) return;
  const chosen = list.querySelector("[aria-selected=true]");
  if (event.key === "Escape" && !list.hidden) offer([]);
  else if (event.key === "Enter" && chosen) chosen.click();
  else if (event.key === "ArrowDown" && list.hidden) find(".tile")?.focus();
  else if (event.key === "ArrowDown") highlight(chosen ? chosen.nextSibling : list.firstChild);
  else if (event.key === "ArrowUp" && !list.hidden) highlight(chosen ? chosen.previousSibling : list.lastChild);
  else return;
  event.preventDefault();
};
find("#search").onsubmit = (event) => {
  event.preventDefault();
  submit({});
};

function searchBy(file) {
  const photo = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  photos.set(photo, Object.assign(file, { preview: URL.createObjectURL(file) }));
  search({ photo, like: "" });
}

find("#choose").onclick = () => find("#file").click();
find("#file").onchange = ({ target }) => {
  if (target.files.length) searchBy(target.files[0]);
  target.value = "";
};
find("#like button").onclick = () => {
  box.focus();
  search({ photo: "", like: "" });
};

const hasFile = (event) => event.dataTransfer.types.includes("Files") && !find("dialog[open]");
document.addEventListener("dragover", (event) => {
  if (!hasFile(event)) return;
  event.preventDefault();
  find("#drop").hidden = false;
});
document.addEventListener("dragleave", (event) => event.relatedTarget || (find("#drop").hidden = true));
document.addEventListener("drop", (event) => {
  if (!hasFile(event)) return;
  event.preventDefault();
  find("#drop").hidden = true;
  searchBy(event.dataTransfer.files[0]);
});
document.addEventListener("paste", ({ clipboardData }) => {
  if (clipboardData.files.length && !find("dialog[open]")) searchBy(clipboardData.files[0]);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox]), textarea") || find("dialog[open]")) return;
  event.preventDefault();
  box.select();
});
