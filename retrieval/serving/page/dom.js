// Elements are built, never parsed, so whatever is in a title or a query stays text.

export const find = (selector) => document.querySelector(selector);

const present = (children) => children.flat().filter((child) => child || child === 0);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

export const fill = (parent, ...children) => parent.replaceChildren(...present(children));

export const button = (label, onclick, properties = {}) => make("button", { type: "button", onclick, ...properties }, label);

export const counted = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;

// Gives `parent` a child for each entry. One whose key it already has stays, and keeps its focus and its picture.
export function sync(parent, entries, keyOf, build) {
  const known = new Map([...parent.children].map((child) => [child.key, child]));
  const children = entries.map((entry) => known.get(keyOf(entry)) ?? Object.assign(build(entry), { key: keyOf(entry) }));
  const kept = new Set(children);
  const focused = document.activeElement;
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) child === next ? (next = next.nextElementSibling) : parent.insertBefore(child, next);
  if (focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
  return children;
}

// The element that an arrow key leads to in a grid, by where they lie; nothing past an edge.
export function neighbour(elements, from, key) {
  const place = elements.indexOf(from);
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) return elements[place + step];
  const { top, left } = from.getBoundingClientRect();
  let nearest;
  for (const element of key === "ArrowUp" ? elements.slice(0, place).reverse() : elements.slice(place + 1)) {
    const box = element.getBoundingClientRect();
    if (Math.abs(box.top - top) < 2) continue;
    if (nearest && Math.abs(box.top - nearest.box.top) >= 2) break;
    if (!nearest || Math.abs(box.left - left) < Math.abs(nearest.box.left - left)) nearest = { element, box };
  }
  return nearest?.element;
}

let fading;

export function toast(message) {
  find("#toast").textContent = message;
  clearTimeout(fading);
  fading = setTimeout(() => (find("#toast").textContent = ""), 8000);
}
