// The panel that suggests keywords.

import { request } from "./api.js";
import { find, make } from "./dom.js";

const form = find("#item");
const suggested = find("#suggested");

export function offerKeywords(languages) {
  const names = new Intl.DisplayNames(["en"], { type: "language" });
  const name = (code) => (/^[a-z]{2,3}$/.test(code) ? names.of(code) : code);
  form.elements.language.append(...languages.map((value) => make("option", { value }, name(value))));
  find("#open-keywords").hidden = find("#keywords-for").hidden = !languages.length;
}

export function openKeywords(hit) {
  form.reset();
  form.elements.title.value = hit?.title ?? "";
  form.elements.id.value = hit?.id ?? "";
  find("#item-file").hidden = Boolean(hit);
  show([]);
  find("#keywords").showModal();
  if (hit) form.requestSubmit();
}

function show(parts, className = "") {
  Object.assign(suggested, { className }).replaceChildren(...parts);
  copyLine();
}

function copyLine() {
  const chosen = [...suggested.querySelectorAll("[aria-pressed=true]")].map((chip) => chip.textContent);
  find("#chosen").hidden = !chosen.length;
  find("#chosen input").value = chosen.join(", ");
}

function chip({ keyword, probability }) {
  const button = make("button", { type: "button", ariaPressed: "true", title: `${Math.round(100 * probability)}% likely` }, keyword);
  button.onclick = () => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    copyLine();
  };
  return button;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const body = new FormData(form);
  if (!body.get("picture").size) body.delete("picture");
  show(["Thinking…"]);
  try {
    const { keywords } = await (await request("keywords", { method: "POST", body })).json();
    show(keywords.length ? keywords.map(chip) : ["No keyword is likely enough. Try a longer title."]);
  } catch (error) {
    show([error.message], "error");
  }
};
find("#chosen input").onfocus = (event) => event.target.select();
