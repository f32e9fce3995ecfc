// The fields for what is selected, the camera and the placement.
import { layout, place } from "./balls.js";
import { colorFromHex, colorFromKelvin, hexFromColor, kelvinFromColor } from "./colors.js";
import { $, onClick } from "./dom.js";
import { KELVIN, STOPS, createField } from "./field.js";
import { RADIANS, luminance } from "./geometry.js";
import { setFieldOfView } from "./horizon.js";
import * as lights from "./lights.js";
import { titleOf } from "./list.js";
import { rounded, written } from "./numbers.js";
import { askThen, settings } from "./server.js";
import { working } from "./status.js";
import { state, subscribe, work } from "./store.js";

const ABOUT = {
  ambient: "All that surrounds the photo, apart from the lights.",
  scene: "The ambient light and every light together. The photo stays as it is.",
};

export function createPanels() {
  createLightPanel();
  createCameraPanel();
  createPlacementPanel();
}

function createLightPanel() {
  const field = (options) => createField("#light-fields", options);
  const ofLight = (get) => () => lights.selected() && get(lights.selected());
  const { black_bodies, sigma_range } = settings;
  field({
    id: "strength", label: "Strength", range: [2 ** -6, 2 ** 7], limits: [1e-6, 1e9], scale: STOPS,
    get: () => luminance(lights.fluxOf()), set: lights.setStrength,
  });
  const kelvins = [black_bodies[0].kelvin, black_bodies.at(-1).kelvin];
  const { slider } = field({
    id: "kelvin", label: "Temperature", unit: "K", range: [1800, kelvins[1]], limits: kelvins, scale: KELVIN,
    get: () => kelvinFromColor(lights.fluxOf()), set: (kelvin) => lights.tint(colorFromKelvin(kelvin)),
  });
  const stops = [1800, 2300, 3200, 5300, 15000].map((kelvin) => hexFromColor(colorFromKelvin(kelvin)));
  slider.style.setProperty("--track", `linear-gradient(90deg, ${stops})`);
  field({
    id: "size", label: "Size", unit: "°", range: [0.1, 60], limits: sigma_range.map((s) => s / RADIANS), scale: STOPS,
    get: ofLight(({ sigma }) => sigma / RADIANS), set: (degrees) => lights.resize(() => degrees * RADIANS),
  });
  field({
    id: "azimuth", label: "Azimuth", unit: "°", range: [-179.9, 179.9], limits: [-360, 360],
    get: ofLight((light) => light.azimuth_deg), set: (degrees) => lights.move(degrees, lights.selected().elevation_deg),
  });
  field({
    id: "elevation", label: "Elevation", unit: "°", range: [-90, 90],
    get: ofLight((light) => light.elevation_deg), set: (degrees) => lights.move(lights.selected().azimuth_deg, degrees),
  });
  $("#color").addEventListener("input", ({ target }) => lights.tint(colorFromHex(target.value)));
  onClick("#duplicate", lights.duplicate);
  onClick("#delete", lights.remove);
  subscribe(() => {
    $("#light-title").textContent = titleOf(state.selected) + (lights.selected()?.off ? " (off)" : "");
    $("#about").textContent = ABOUT[state.selected] ?? "";
    $("#duplicate").hidden = $("#delete").hidden = !lights.selected();
    $("#color").value = hexFromColor(lights.fluxOf());
  });
}

function createCameraPanel() {
  for (const [key, label, range] of [
    ["fov_deg", "Field of view", [10, 140]],
    ["pitch_deg", "Pitch", [-90, 90]],
    ["roll_deg", "Roll", [-45, 45]],
  ]) {
    const set = key === "fov_deg" ? setFieldOfView : (value) => lights.setCamera({ [key]: value }, key);
    const limits = settings.camera_ranges[key];
    createField("#camera-fields", { id: key, label, unit: "°", range, limits, get: () => state.camera[key], set });
  }
  onClick("#reset-camera", () => lights.setCamera(work.initial.camera));
}

function createPlacementPanel() {
  createField("#placement-fields", {
    id: "camera_height", label: "Camera height", unit: "m", range: [0.05, 50], limits: settings.height_range, scale: STOPS,
    get: () => state.placement.camera_height, set: (camera_height) => place({ camera_height }, "height"),
  });
  createField("#placement-fields", {
    id: "ball-size", label: "Ball size", unit: "%", range: settings.size_range.map((size) => 200 * size), scale: STOPS,
    get: () => 200 * state.placement.size, set: (share) => place({ size: share / 200 }, "ball size"),
  });
  onClick("#reset-placement", () =>
    working("Placing…", () => askThen("placement", {}, ({ u, v, size }) => place({ u, v, size }))),
  );
  subscribe(() => {
    const { onGround, radius, foot, metres } = layout();
    const [across, away] = [2 * radius, Math.hypot(foot[0], foot[2])].map((length) => written(rounded(length * metres)));
    $("#scale").textContent = onGround
      ? `Each ball is ${across} m across, and ${away} m away.`
      : "The balls float, since they are not below the horizon.";
  });
}
