// The large view. It holds the hit that was opened, not a place in the list, which may change beneath it.

import { go, leave, state } from "./address.js";
import { search } from "./box.js";
import { label } from "./conditions.js";
import { fill, find, make } from "./dom.js";
import { picture, recordClick } from "./shop.js";
import { nameOf, priceOf, tileOf } from "./tiles.js";

const viewer = find("#viewer");
let [hit, hits, drawn] = [null, [], ""];

export const viewed = () => hit;

// Stepping through the large view is not choosing, so it records nothing; acting on an item does.
function step(by) {
  const place = hits.findIndex(({ item }) => item === hit.item);
  if (place >= 0 && hits[place + by]) go({ view: hits[place + by].item }, { replace: true });
}

function drawHit(fields) {
  const image = hit.id && picture("pictures", hit.id, { alt: nameOf(hit) });
  if (image) image.onload = () => (image.style.maxWidth = `${3 * image.naturalWidth}px`); // a small picture blurs beyond that
  fill(viewer.querySelector(".frame"), image, make("span", {}, image ? "This picture cannot be shown." : "No picture"));
  viewer.querySelector("h2").textContent = nameOf(hit);
  viewer.querySelector(".price").textContent = priceOf(hit, fields);
  const { url, ...cells } = hit.fields;
  delete cells[fields.find(({ kind }) => kind === "price")?.name];
  const facts = [...Object.entries(cells), ...(hit.item === hit.id ? [["file", hit.id]] : [])];
  fill(viewer.querySelector("dl"), facts.flatMap(([name, value]) => [make("dt", {}, label(name)), make("dd", { dir: "auto" }, value)]));
  const safe = /^https?:\/\//i.test(url ?? "");
  Object.assign(find("#link"), { hidden: !safe, href: safe ? url : "" });
}

export function drawViewer(results, fields) {
  const before = hit;
  hits = results?.hits ?? [];
  const place = hits.findIndex(({ item }) => item === state.view);
  hit = hits[place] ?? (before?.item === state.view ? before : null);
  if (!hit) {
    viewer.close();
    if (before) (tileOf(before.item) ?? find("#summary")).focus();
    return;
  }
  if (drawn !== (drawn = JSON.stringify([hit.item, hit.id, hit.title, hit.fields]))) drawHit(fields);
  find("#gone").hidden = place >= 0;
  find("#similar").hidden = place < 0 || !hit.id;
  find("#previous").ariaDisabled = String(place <= 0);
  find("#next").ariaDisabled = String(place < 0 || !hits[place + 1]);
  if (!viewer.open && hit.item !== before?.item) viewer.showModal();
}

find("#previous").onclick = () => step(-1);
find("#next").onclick = () => step(1);
find("#link").onclick = () => recordClick(hit);
find("#similar").onclick = () => {
  recordClick(hit);
  search({ q: "", like: hit.id, photo: "", sort: "" }, { replace: true });
  find("#summary").focus();
};
viewer.onclick = (event) => event.target === viewer && viewer.close();
viewer.onclose = () => viewer.open || leave("view");
document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && viewer.open && !state.panel && !event.repeat && !event.altKey && !event.metaKey) step(by); // Safari limits changes of address
});
