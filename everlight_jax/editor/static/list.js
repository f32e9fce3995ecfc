// The list of all the light: the whole scene, the ambient light, and each light with its share.
import { hexFromColor } from "./colors.js";
import { $, ARROWS, fromTemplate, keepChildren, onClick, percent } from "./dom.js";
import { luminance } from "./geometry.js";
import * as lights from "./lights.js";
import { state, subscribe } from "./store.js";
import { guideNames, sunIndex } from "./texture.js";

const GROUPS = { scene: "Whole scene", ambient: "Ambient" };
const entries = () => [...Object.keys(GROUPS), ...state.lights.keys()];
let shownSelection = null;

export const titleOf = (which) => GROUPS[which] ?? `Light ${which}${which === sunIndex() ? ", the sun" : ""}`;

export function connectList() {
  subscribe(draw);
  onClick("#add", lights.add);
  onClick("#sun", lights.switchSun);
  onClick("#reset-lights", lights.reset);
  $("#list").addEventListener("keydown", (event) => {
    const [, up] = ARROWS[event.key] ?? [];
    if (!up) return;
    event.preventDefault();
    lights.select(entries()[entries().indexOf(state.selected) - up] ?? state.selected);
    $("#list [aria-pressed=true]").focus();
  });
}

function draw() {
  Object.assign($("#sun"), { hidden: !guideNames().length, ariaChecked: sunIndex() >= 0 });
  const total = luminance(lights.fluxOf("scene")) || 1;
  keepChildren($("#list"), entries().length, createRow).forEach((row, index) => {
    const which = entries()[index];
    const [light, flux, isSelected] = [state.lights[which], lights.fluxOf(which), which === state.selected];
    const share = light?.off ? 0 : luminance(flux) / total;
    const [pick, tick] = row.children;
    row.classList.toggle("off", Boolean(light?.off));
    row.style.setProperty("--color", hexFromColor(flux));
    row.style.setProperty("--share", percent(share));
    row.querySelector(".where").textContent =
      GROUPS[which] ?? `${Math.round(light.azimuth_deg)}°, ${Math.round(light.elevation_deg)}°`;
    row.querySelector(".share").textContent = `${Math.round(100 * share)}%`;
    pick.ariaPressed = isSelected;
    tick.checked = !light?.off;
    // Tab leads from the selected row to its fields, past no other.
    pick.tabIndex = tick.tabIndex = isSelected ? 0 : -1;
    if (isSelected && which !== shownSelection) scrollTo(row);
  });
  shownSelection = state.selected;
}

// Unlike scrollIntoView, this leaves a narrow window's page where it is.
function scrollTo({ offsetTop, offsetHeight, parentElement: list }) {
  list.scrollTop = Math.min(offsetTop, Math.max(list.scrollTop, offsetTop + offsetHeight - list.clientHeight));
}

function createRow(index) {
  const [row, which] = [fromTemplate("#row"), entries()[index]];
  const [pick, tick] = row.children;
  row.classList.toggle("group", which in GROUPS);
  row.querySelector(".badge").textContent = which in GROUPS ? "" : which;
  row.dataset.which = which;
  pick.addEventListener("click", () => lights.select(which));
  tick.ariaLabel = `Light ${which} is on`;
  tick.addEventListener("change", () => lights.toggle(which));
  return row;
}
