// The filter panel. Its state is the list of conditions in the address, such as "colour=red" and "price<=20".

import { find, make } from "./dom.js";

const SHOWN = 8;
const FEW_NUMBERS = 12; // sizes are ticked; prices get a range

export const isRange = (field) => field.extent && field.values > FEW_NUMBERS;

// `change` is given what to drop and what to add, since the address may have moved on since this was drawn.
export function drawFilters(fields, counts, where, change) {
  const panel = find("#fields");
  const focused = panel.contains(document.activeElement) && document.activeElement;
  const unfolded = new Set([...panel.querySelectorAll("details[open]")].map((more) => more.title));

  function bound(field, operator, end) {
    const name = field.name + operator;
    const settled = where.find((condition) => condition.startsWith(name))?.slice(name.length) ?? "";
    const input = make("input", {
      name,
      value: focused.name === name ? focused.value : settled,
      placeholder: field.extent[end],
      ariaLabel: `${field.name} ${end ? "up to" : "from"}`,
    });
    const apply = () => change((condition) => condition.startsWith(name), input.value.trim() && name + input.value.trim());
    input.addEventListener("keydown", (event) => event.key === "Enter" && apply());
    input.onblur = () => setTimeout(() => input.isConnected && input.value.trim() !== settled && apply());
    return input;
  }

  function choices(field) {
    const prefix = `${field.name}=`;
    const listed = counts[field.name] ?? [];
    const ticked = where.filter((condition) => condition.startsWith(prefix)).map((c) => c.slice(prefix.length));
    const lacking = ticked.filter((value) => !listed.some((entry) => entry.value === value));
    const rows = [...lacking.map((value) => ({ value, count: "" })), ...listed].map(({ value, count }) => {
      const name = prefix + value;
      const checked = ticked.includes(value);
      const onchange = ({ target }) => change((condition) => condition === name, target.checked && name);
      const box = make("input", { type: "checkbox", name, checked, onchange });
      return make("label", { className: "choice", title: value }, box, make("span", {}, value), make("small", {}, count.toLocaleString()));
    });
    if (rows.length <= SHOWN + 1) return rows;
    const rest = rows.slice(SHOWN);
    const open = unfolded.has(field.name) || rest.some((row) => row.firstChild.checked);
    return [...rows.slice(0, SHOWN), make("details", { title: field.name, open }, make("summary", {}, `${rest.length} more`), ...rest)];
  }

  panel.replaceChildren(
    ...fields.flatMap((field) => {
      const body = isRange(field) ? [make("div", { className: "range" }, bound(field, ">=", 0), bound(field, "<=", 1))] : choices(field);
      return body.length ? make("fieldset", {}, make("legend", {}, field.name), ...body) : [];
    }),
  );
  [...panel.querySelectorAll("input")].find((input) => input.name === focused.name)?.focus();
  find("#clear").hidden = !where.length;
}
