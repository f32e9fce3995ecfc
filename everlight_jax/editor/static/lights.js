// Edits to what is selected: a light, the ambient light or the whole scene.
import { finishTyping } from "./dom.js";
import { clamp, direction, dot, flux, lobeSolidAngle, luminance, scale, strength, sum, times, wrap } from "./geometry.js";
import { askThen, settings } from "./server.js";
import { report, working } from "./status.js";
import { amend, edit, same, state, work } from "./store.js";
import { ambientFlux } from "./texture.js";

// A gain cannot bring back a colour that it has taken to zero.
const FAINTEST = 1e-4;

export const selected = () => state.lights[state.selected];

export function select(which) {
  finishTyping();
  if (which !== state.selected) amend({ selected: which });
}

const withinLimit = (color) => scale(color, Math.min(1, settings.max_radiance / Math.max(...color)));

export function replace(lights, index = 0, gesture = null, others = {}) {
  const held = lights.map((light) => ({ ...light, color: withinLimit(light.color) }));
  edit({ lights: held, selected: index, estimated: false, stale: false, ...others }, gesture);
}

function change(gesture, changes, index = state.selected) {
  const light = state.lights[index];
  if (light) replace(state.lights.with(index, { ...light, ...changes(light) }), index, gesture && `${gesture} ${index}`);
}

// Lights that nobody has touched follow the camera.
export function setCamera(changes, gesture = null) {
  const camera = { ...state.camera, ...changes };
  if (!same(camera, state.camera)) edit({ camera, stale: state.estimated }, gesture);
}

export function reset() {
  const [{ camera }, { sun }] = [state, work.initial];
  const use = (lights) => edit({ lights, sun, ambient_gain: [1, 1, 1], estimated: true, stale: camera !== state.camera });
  working("Estimating the light…", () => askThen("estimate", { state: { ...state, sun } }, use));
}

// The other lights stay as they are, and go on following the camera if they did. A sun that may
// have been edited is only switched off, so that it comes back as it was.
export function switchSun() {
  const { lights } = state;
  function use({ lights: found, on, off }) {
    const [shining, kept] = [lights.filter((light) => !light.off)[on], lights.filter((light) => light.off)[off]];
    if (shining && state.estimated) edit({ sun: "no", lights: lights.filter((light) => light !== shining) });
    else if (shining ?? kept) toggle(lights.indexOf(shining ?? kept));
    else edit({ sun: "yes", lights: [...lights, ...found], selected: lights.length });
  }
  working("Finding the sun…", () => askThen("sun", {}, (answer) => state.lights === lights && use(answer)));
}

export function fluxOf(which = state.selected) {
  if (which === "ambient") return ambientFlux();
  if (which !== "scene") return flux(state.lights[which]);
  return sum(ambientFlux(), ...state.lights.filter((light) => !light.off).map(flux));
}

export function applyGain(which, gain, gesture = null) {
  const ambient_gain = times(state.ambient_gain, gain).map((value) => clamp(value, ...settings.gain_range));
  const lights = state.lights.map((light) => ({ ...light, color: times(light.color, gain) }));
  if (which === "ambient") edit({ ambient_gain, selected: which }, gesture);
  else replace(lights, which, gesture, { ambient_gain });
}

// Black has no hue, and counts as white.
function withLuminance(hue, level) {
  const tone = luminance(hue) > 0 ? hue : [1, 1, 1];
  return scale(tone, level / luminance(tone));
}

function setFlux(gesture, hue, level) {
  const [which, now, wanted] = [state.selected, fluxOf(), withLuminance(hue, level)];
  if (selected()) return change(gesture, ({ sigma }) => ({ color: scale(wanted, 1 / lobeSolidAngle(sigma)) }));
  const gain = wanted.map((value, i) => (now[i] > 0 ? Math.max(value, FAINTEST * level) / now[i] : 1));
  applyGain(which, gain, `${gesture} ${which}`);
}

export const setStrength = (level) => setFlux("strength", fluxOf(), level);
export const brighten = (stops) => setStrength(luminance(fluxOf()) * 2 ** stops);
export const tint = (hue) => setFlux("tint", hue, luminance(fluxOf()));

const placed = (azimuth, elevation) => ({
  azimuth_deg: Number(wrap(azimuth).toFixed(4)),
  elevation_deg: Number(clamp(elevation, -90, 90).toFixed(4)),
});
const peak = (hue, level, sigma) => withLuminance(hue, level / lobeSolidAngle(sigma));

export const move = (azimuth, elevation) => change("move", () => placed(azimuth, elevation));
export const nudge = (right, up) =>
  change("move", (light) => placed(light.azimuth_deg + right, light.elevation_deg + up));
export function turn(degrees, from = state.lights) {
  const turned = from.map((light) => ({ ...light, ...placed(light.azimuth_deg + degrees, light.elevation_deg) }));
  replace(turned, state.selected, "turn");
}
export const toggle = (index = state.selected) => change(null, ({ off }) => ({ off: off ? undefined : true }), index);
export const resize = (size) =>
  change("size", (light) => {
    const sigma = clamp(size(light.sigma), ...settings.sigma_range);
    return { sigma, color: peak(light.color, strength(light), sigma) };
  });

// Points the selected light, or else the first, or else a new one.
export function aim(azimuth, elevation) {
  if (!state.lights.length) return add(azimuth, elevation);
  change(null, () => ({ ...placed(azimuth, elevation), off: undefined }), selected() ? state.selected : 0);
}

function append(light) {
  if (state.lights.length < settings.max_lights) replace([...state.lights, light], state.lights.length);
  else report(`There are ${settings.max_lights} lights, which is the limit. Delete one first.`);
}

// The first place from here on, round and then round again higher, where no handle is in the way.
function freePlace(azimuth, elevation) {
  const taken = state.lights.map((light) => direction(light.azimuth_deg, light.elevation_deg));
  const places = [0, 20, -20, 40, -40, -60].flatMap((up) =>
    Array.from({ length: 12 }, (_, step) => [azimuth + 30 * step, clamp(elevation + up, -80, 80)]),
  );
  return places.find((place) => taken.every((other) => dot(other, direction(...place)) < 0.985)) ?? places[0];
}

export function add(...place) {
  const sigma = settings.new_sigma;
  const at = place.length ? place : freePlace(-135, 35);
  append({ ...placed(...at), sigma, color: peak([1, 1, 1], settings.new_strength, sigma) });
}

export function duplicate() {
  const light = selected();
  if (light) append({ ...light, ...placed(...freePlace(light.azimuth_deg + 20, light.elevation_deg)) });
}

export function remove() {
  if (selected()) replace(state.lights.toSpliced(state.selected, 1), Math.min(state.selected, state.lights.length - 2));
}
