// The grids of matches and of related items.

import { go } from "./address.js";
import { button, find, make, neighbour, sync } from "./dom.js";
import { picture, recordClick } from "./shop.js";

const corner = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

export const nameOf = (hit) => hit.title ?? hit.id ?? hit.item;

export const tileOf = (item) => [...document.querySelectorAll(".tile")].find((tile) => tile.hit.item === item);

// As the catalogue writes it, unless that is a bare number.
export function priceOf(hit, fields) {
  const price = hit.fields[fields.find(({ kind }) => kind === "price")?.name] ?? "";
  if (!/^\d+(\.\d{1,2})?$/.test(price)) return price;
  const { currency = "" } = hit.fields;
  if (/^[a-z]{3}$/i.test(currency)) return Number(price).toLocaleString([], { style: "currency", currency });
  return currency + Number(price).toLocaleString([], { minimumFractionDigits: price.includes(".") ? 2 : 0 });
}

// A photo fills its frame, and a product on white is shown whole.
function fit({ target: image }) {
  corner.drawImage(image, 0, 0, 1, 1, 0, 0, 1, 1);
  image.classList.toggle("photo", Math.min(...corner.getImageData(0, 0, 1, 1).data) < 235);
  image.classList.toggle("small", Math.max(image.naturalWidth, image.naturalHeight) < 100);
}

function build({ hit, price }) {
  const frame = make("span", { className: "frame" }, hit.id && picture("thumbnails", hit.id, { loading: "lazy", onload: fit }));
  const parts = [frame, make("span", { className: "caption", dir: "auto" }, nameOf(hit)), price && make("span", { className: "price" }, price)];
  const open = () => {
    recordClick(tile.hit);
    go({ view: tile.hit.item });
  };
  const tile = button(parts, open, { className: "tile", title: nameOf(hit) });
  return make("li", {}, tile);
}

export function drawTiles(results, fields) {
  const entries = (results?.hits ?? []).map((hit) => ({ hit, price: priceOf(hit, fields) }));
  const related = entries.findIndex(({ hit }) => !hit.match);
  const end = related < 0 ? entries.length : related;
  const keyOf = ({ hit, price }) => JSON.stringify([hit.item, hit.id, hit.title, price]);
  for (const [grid, own] of [[find("#matches"), entries.slice(0, end)], [find("#related ul"), entries.slice(end)]]) {
    sync(grid, own, keyOf, build).forEach((element, place) => (element.firstChild.hit = own[place].hit));
  }
  find("#matches").hidden = !end;
  find("#related").hidden = related < 0;
  find("#related p").textContent = end ? "That is every match. These are only similar." : "Nothing matches well. These are the nearest.";
}

find("#results").onkeydown = (event) => {
  if (!event.key.startsWith("Arrow") || !event.target.matches(".tile") || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = neighbour([...document.querySelectorAll(".tile")], event.target, event.key);
  (next ?? (event.key === "ArrowUp" ? find("#query") : event.target)).focus();
};
