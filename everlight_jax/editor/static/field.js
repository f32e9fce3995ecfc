// The one control for every number: a label, perhaps a slider, and a box.
import { $, fromTemplate } from "./dom.js";
import { clamp } from "./geometry.js";
import { parseNumber, rounded, written } from "./numbers.js";
import { beginGesture, endGesture, subscribe } from "./store.js";

// A scale gives the slider's travel for a value, the value one step on, and its shown digits.
export const LINEAR = { to: (x) => x, from: (x) => x, step: (x, by) => x + by, round: (x) => Number(x.toFixed(1)) };
export const WHOLE = { ...LINEAR, round: Math.round, whole: true };
export const STOPS = { to: Math.log2, from: (x) => 2 ** x, step: (x, by) => x * 2 ** (by / 10), round: rounded };
// Equal steps of reciprocal temperature look equally large.
export const KELVIN = { to: (k) => -1e6 / k, from: (x) => -1e6 / x, step: (k, by) => k + 100 * by, round: Math.round };

// The slider covers `range`, and the box takes anything within `limits`. `get` gives undefined
// where the field does not apply.
export function createField(parent, { id, label, unit = "", range, limits = range, scale = LINEAR, get, set }) {
  const field = fromTemplate("#field");
  const [name, slider, box, suffix, complaint] = field.children;
  Object.assign(name, { textContent: label, htmlFor: id });
  Object.assign(box, { id, ariaValueMin: limits[0], ariaValueMax: limits[1] });
  Object.assign(complaint, { id: `${id}-complaint` });
  box.setAttribute("aria-describedby", complaint.id);
  suffix.textContent = unit;
  if (range) Object.assign(slider, { min: scale.to(range[0]), max: scale.to(range[1]), ariaLabel: `${label} slider` });
  else slider.hidden = true;

  // `text` is what the box was last given, so that anything else there has been typed.
  let [text, sliding] = ["", false];
  const isTyping = () => box.value !== text;

  function complain(message) {
    complaint.textContent = message;
    box.ariaInvalid = Boolean(message);
  }

  function show(over = !isTyping()) {
    const value = get();
    field.hidden = value === undefined;
    if (field.hidden) return;
    const wanted = written(scale.round(value));
    if (over && wanted !== text) complain("");
    if (over && box.value !== wanted) box.value = wanted;
    if (over) text = wanted;
    box.ariaValueNow = scale.round(value);
    box.toggleAttribute("data-typing", isTyping());
    if (!sliding) slider.value = scale.to(value);
  }

  // Whether the box holds a value. Each that is typed is a step of the history to itself.
  function commit() {
    if (!isTyping()) return true;
    try {
      const value = parseNumber(box.value, { limits, unit, whole: scale.whole });
      endGesture();
      set(value);
      endGesture();
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      complain(error.message);
      return false;
    }
    cancel();
    return true;
  }

  function cancel() {
    complain("");
    show(true);
  }

  function step(sign, { shiftKey, altKey }) {
    const by = sign * (shiftKey ? 10 : altKey && !scale.whole ? 0.1 : 1);
    if (commit()) set(clamp(scale.step(get(), by), ...limits));
  }

  box.addEventListener("input", () => box.toggleAttribute("data-typing", isTyping()));
  box.addEventListener("focus", () => box.select());
  box.addEventListener("blur", () => {
    // A window that loses the focus has not finished its number.
    if (document.activeElement === box || commit()) return;
    const message = complaint.textContent;
    show(true);
    complain(message);
  });
  box.addEventListener("keydown", (event) => {
    const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (sign) step(sign, event);
    else if (event.key === "Enter") {
      const isValid = commit();
      box.select();
      // In a dialog, Enter then goes on to submit it.
      if (isValid) return;
    } else if (event.key === "Escape" && (isTyping() || complaint.textContent)) {
      cancel();
      box.select();
    } else return;
    event.preventDefault();
  });

  slider.addEventListener("pointerdown", () => {
    document.activeElement.blur();
    beginGesture();
  });
  slider.addEventListener("change", endGesture);
  slider.addEventListener("input", () => {
    sliding = true;
    set(clamp(scale.round(scale.from(slider.valueAsNumber)), ...limits));
    sliding = false;
  });
  slider.addEventListener("keydown", (event) => {
    const sign = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1 }[event.key];
    const startsNumber = /^[\d.,+-]$/.test(event.key) && !event.ctrlKey && !event.metaKey;
    if (sign) step(sign, event);
    else if (startsNumber) {
      box.focus();
      box.value = event.key;
      box.dispatchEvent(new Event("input"));
    } else return;
    event.preventDefault();
  });

  subscribe(() => show());
  $(parent).append(field);
  return { slider, commit };
}
