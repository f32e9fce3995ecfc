// Numbers as people type and read them.

const LANGUAGE = navigator.language;
const DECIMAL_MARK = (0.5).toLocaleString(LANGUAGE).includes(",") ? "," : ".";

export const written = (value) => String(value + 0).replace(".", DECIMAL_MARK);
export const rounded = (value) => Number(value.toPrecision(3));

// What digits with marks could mean. Only one like 1,250 has two readings; the decimal comes first.
function readings(text) {
  const found = [];
  if (/^(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/.test(text)) found.push(Number(text.replace(",", ".")));
  const grouped = /^([1-9]\d{0,2}([.,' ])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d*))?$/.exec(text);
  if (grouped) found.push(Number(`${grouped[1].replace(/\D/g, "")}.${grouped[3] ?? ""}`));
  return found;
}

// Reads a number, a fraction or a product, perhaps with its unit. A refusal says what to type.
export function parseNumber(typed, { limits: [lowest, highest], unit = "", whole = false }) {
  let text = typed.normalize("NFKC").toLowerCase().replace(/[−–]/g, "-").replace("’", "'").trim();
  if (unit && text.endsWith(unit.toLowerCase())) text = text.slice(0, -unit.length).trim();
  const [, sign, first = "", operator, second] = /^([+-]?)\s*([^*/]*?)(?:\s*([*/])\s*(.*))?$/.exec(text) ?? [];
  const combined = (a) => (operator ? readings(second).map((b) => (operator === "*" ? a * b : a / b)) : [a]);
  const values = readings(first).flatMap(combined).map((value) => (sign === "-" ? -value : value));
  const allowed = values.filter((value) => value >= lowest && value <= highest && (!whole || Number.isInteger(value)));
  if (!allowed.length) {
    const range = [lowest, highest].map((limit) => written(whole ? limit : Number(limit.toPrecision(5))));
    throw new RangeError(`Give a ${whole ? "whole " : ""}number from ${range[0]} to ${range[1]}.`);
  }
  if (allowed.length > 1 && !text.includes(DECIMAL_MARK)) {
    throw new RangeError(`Type ${written(allowed[0])} or ${written(allowed.at(-1))}: this could be either.`);
  }
  return allowed[0];
}
