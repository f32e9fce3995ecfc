// Keyboard shortcuts. A control that has a use for a key takes it first.
import { $, ARROWS, onClick } from "./dom.js";
import { showExport } from "./exporting.js";
import { chooseFile } from "./files.js";
import * as lights from "./lights.js";
import { isEditing } from "./pages.js";
import { report } from "./status.js";
import { redo, undo } from "./store.js";
import { nextSeed } from "./surroundings.js";
import { chooseTool } from "./tools.js";

const showKeys = () => $("#keys").showModal();

const EDITING = {
  a: lights.add, d: lights.duplicate, m: lights.toggle, delete: lights.remove, backspace: lights.remove,
  "+": () => lights.brighten(0.25), "=": () => lights.brighten(0.25), "-": () => lights.brighten(-0.25),
  "[": () => lights.resize((sigma) => sigma / 1.2), "]": () => lights.resize((sigma) => sigma * 1.2),
  ",": () => lights.turn(-5), ".": () => lights.turn(5),
  p: () => chooseTool("place"), l: () => chooseTool("measure"), s: () => chooseTool("aim"), g: () => chooseTool("grey"),
  n: nextSeed, e: showExport,
};

function escape() {
  report("");
  chooseTool(null);
  if (document.activeElement.type === "text") document.activeElement.blur();
}

function selectHandle(index) {
  const handle = $("#handles").children[index];
  handle?.click();
  handle?.focus();
}

function actionFor({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  const letter = key.toLowerCase();
  // AltGr, which many keyboards need for brackets, arrives as Ctrl and Alt together.
  if (metaKey || (ctrlKey && !altKey)) {
    // While a number is being typed, undo belongs to its text.
    return isEditing() && !target.matches("[data-typing]") && { z: shiftKey ? redo : undo, y: redo }[letter];
  }
  if (key === "Escape") return escape;
  if (target.type === "text") return null;
  const anyTime = { o: chooseFile, "?": showKeys }[letter];
  if (anyTime || !isEditing()) return anyTime;
  if (target.type === "range" && !/^[a-z]$/.test(letter)) return null;
  if (/^\d$/.test(key)) return () => selectHandle(key);
  if (key in ARROWS && !altKey) return () => lights.nudge(...ARROWS[key].map((sign) => sign * (shiftKey ? 10 : 1)));
  return EDITING[letter];
}

export function connectKeys() {
  onClick("#show-keys", showKeys);
  addEventListener("keydown", (event) => {
    const action = !event.defaultPrevented && !$("dialog[open]") && actionFor(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
