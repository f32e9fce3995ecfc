// The list of lights, and the controls for the selected light, the camera and the seed.
import { $, keepChildren, percent } from "./dom.js";
import { RADIANS, clamp, colorFromHex, hexFromColor, luminance, strength } from "./geometry.js";
import * as lights from "./lights.js";
import { settings } from "./server.js";
import { beginGesture, edit, endGesture, state, subscribe } from "./store.js";

const LINEAR = { to: (x) => x, from: (x) => x };
const STOPS = { to: Math.log2, from: (x) => 2 ** x };
// Equal steps of reciprocal temperature look equally large.
const MIREDS = { to: (kelvin) => -1e6 / kelvin, from: (x) => -1e6 / x };

export function createPanels() {
  createLightFields();
  for (const [key, label, range] of [
    ["fov_deg", "Field of view", [10, 140]],
    ["pitch_deg", "Pitch", [-90, 90]],
    ["roll_deg", "Roll", [-45, 45]],
  ]) {
    const set = (value) => edit({ camera: { ...state.camera, [key]: value } }, key);
    const limits = settings.camera_ranges[key];
    createField("#camera-fields", { id: key, label, unit: "°", range, limits, get: () => state.camera[key], set });
  }
  $("#color").addEventListener("input", ({ target }) => lights.tint(colorFromHex(target.value)));
  $("#seed").addEventListener("change", ({ target }) => {
    if (target.value) edit({ seed: clamp(Math.round(target.valueAsNumber), 0, settings.max_seed) });
    target.value = state.seed;
  });
  subscribe(drawList);
  subscribe(() => {
    const light = lights.selected();
    $("#light").disabled = !light;
    $("#light-title").textContent = light ? `Light ${state.selected}` : "No light";
    if (light) $("#color").value = hexFromColor(light.color);
    $("#seed").value = state.seed;
  });
}

function createLightFields() {
  const field = ({ get, ...rest }) =>
    createField("#light-fields", { ...rest, get: () => lights.selected() && get(lights.selected()) });
  const { black_bodies, sigma_range } = settings;
  const nearest = (distance) => black_bodies.reduce((a, b) => (distance(a) <= distance(b) ? a : b));
  const warmth = ([red, , blue]) => red / (red + blue || 1);

  field({
    id: "strength", label: "Strength", unit: "", range: [2 ** -6, 2 ** 7], limits: [1e-6, 1e6], curve: STOPS,
    format: (value) => Number(value.toPrecision(3)), get: strength, set: lights.setStrength,
  });
  field({
    id: "size", label: "Size", unit: "°", range: [0.1, 60], limits: sigma_range.map((s) => s / RADIANS), curve: STOPS,
    format: (value) => Number(value.toPrecision(3)),
    get: ({ sigma }) => sigma / RADIANS, set: (degrees) => lights.resize(() => degrees * RADIANS),
  });
  const temperature = field({
    id: "kelvin", label: "Temperature", unit: "K", range: [1800, black_bodies.at(-1).kelvin], curve: MIREDS,
    limits: [black_bodies[0].kelvin, black_bodies.at(-1).kelvin], format: Math.round,
    get: ({ color }) => nearest((body) => Math.abs(warmth(body.color) - warmth(luminance(color) ? color : [1, 1, 1]))).kelvin,
    set: (kelvin) => lights.tint(nearest((body) => Math.abs(body.kelvin - kelvin)).color),
  });
  const stops = [1800, 2300, 3200, 5300, 15000].map((k) => hexFromColor(nearest((b) => Math.abs(b.kelvin - k)).color));
  temperature.style.setProperty("--track", `linear-gradient(90deg, ${stops})`);
  field({
    id: "azimuth", label: "Azimuth", unit: "°", range: [-179.9, 179.9], limits: [-360, 360],
    get: (light) => light.azimuth_deg, set: (degrees) => lights.move(degrees, lights.selected().elevation_deg),
  });
  field({
    id: "elevation", label: "Elevation", unit: "°", range: [-90, 90],
    get: (light) => light.elevation_deg, set: (degrees) => lights.move(lights.selected().azimuth_deg, degrees),
  });
}

// A slider over `range`, and a box that takes anything within `limits`.
function createField(parent, { id, label, unit, range, limits = range, curve = LINEAR, format, get, set }) {
  const field = $("#field").content.firstElementChild.cloneNode(true);
  const [name, box, suffix, slider] = field.children;
  const [min, max] = range.map(curve.to);
  Object.assign(name, { textContent: label, htmlFor: id });
  Object.assign(box, { id });
  Object.assign(suffix, { textContent: unit });
  Object.assign(slider, { min, max, step: curve === LINEAR ? 0.1 : (max - min) / 200, ariaLabel: `${label} slider` });

  function show() {
    const value = get();
    if (!typing) box.value = value === undefined ? "" : (format?.(value) ?? (Math.round(10 * value) / 10 + 0).toFixed(1));
    slider.ariaValueText = `${box.value} ${unit}`;
    // A value that is rounded on the way would pull the slider back from under the keys.
    if (value !== undefined && !sliding) slider.value = curve.to(value);
  }
  let [sliding, typing] = [false, false];
  slider.addEventListener("pointerdown", beginGesture);
  slider.addEventListener("pointerup", endGesture);
  slider.addEventListener("input", () => {
    sliding = true;
    set(curve.from(slider.valueAsNumber));
    sliding = false;
  });
  box.addEventListener("input", () => (typing = true));
  box.addEventListener("blur", () => (typing = false));
  box.addEventListener("change", () => {
    typing = false;
    if (box.value) set(clamp(box.valueAsNumber, ...limits));
    show();
  });
  subscribe(show);
  $(parent).append(field);
  return slider;
}

function drawList() {
  const total = state.lights.reduce((sum, light) => sum + (light.off ? 0 : strength(light)), 0);
  $("#no-lights").hidden = state.lights.length > 0;
  keepChildren($("#list"), state.lights.length, createRow).forEach((row, index) => {
    const light = state.lights[index];
    const share = light.off ? 0 : strength(light) / (total || 1);
    row.classList.toggle("off", Boolean(light.off));
    row.style.setProperty("--color", hexFromColor(light.color));
    row.style.setProperty("--share", percent(share));
    row.querySelector(".pick").ariaPressed = index === state.selected;
    row.querySelector(".where").textContent = `${Math.round(light.azimuth_deg)}°, ${Math.round(light.elevation_deg)}°`;
    row.querySelector(".share").textContent = `${Math.round(100 * share)}%`;
    row.querySelector("input").checked = !light.off;
  });
}

function createRow(index) {
  const row = $("#row").content.firstElementChild.cloneNode(true);
  row.querySelector(".badge").textContent = index;
  row.querySelector(".pick").addEventListener("click", () => lights.select(index));
  row.querySelector("input").ariaLabel = `Light ${index} is on`;
  row.querySelector("input").addEventListener("change", () => {
    lights.select(index);
    lights.toggle();
  });
  return row;
}
