// Filters such as "colour=red" and "price<=20": those in the address, and those that were understood from the text.

const SIGNS = { "=": "", "!=": "not ", "<": "under ", "<=": "up to ", ">": "over ", ">=": "from " };

export function parse(condition) {
  const [, field = condition, sign = "=", value = ""] = condition.match(/^(.*?)([<>!]=|[=<>])(.*)$/s) ?? [];
  return { field: field.trim().toLowerCase(), sign, value: value.trim() };
}

export const label = (field) => field.replaceAll("_", " ").replace(/^./u, (first) => first.toUpperCase());

export function describe(condition) {
  const { field, sign, value } = parse(condition);
  return `${label(field)}: ${SIGNS[sign]}${value}`;
}

// The same search with the text spelled out as it was understood, so that one part of it can be left out.
export function spelledOut(state, understood, isDropped) {
  const without = understood.without.filter((phrase) => !isDropped(phrase, "without"));
  const unwanted = without.map((phrase) => (/^\p{L}+$/u.test(phrase) ? `-${phrase}` : `-"${phrase}"`));
  const where = [...state.where, ...understood.where].filter((condition) => !isDropped(condition, "where"));
  return { q: [understood.text, ...unwanted].join(" ").trim(), where };
}
