// Edits to the selected light.
import { clamp, lobeSolidAngle, luminance, scale, strength, wrap } from "./geometry.js";
import { report, settings } from "./server.js";
import { amend, edit, state } from "./store.js";

export const selected = () => state.lights[state.selected];
export const select = (index) => index !== state.selected && state.lights[index] && amend({ selected: index });

export function replace(lights, index = 0, gesture = null) {
  edit({ lights, selected: clamp(index, 0, Math.max(lights.length - 1, 0)), estimated: false }, gesture);
}

function change(gesture, changes) {
  if (!selected()) return;
  const light = { ...selected(), ...changes(selected()) };
  light.color = scale(light.color, Math.min(1, settings.max_radiance / Math.max(...light.color)));
  replace(state.lights.with(state.selected, light), state.selected, gesture && `${gesture} ${state.selected}`);
}

const placed = (azimuth, elevation) => ({
  azimuth_deg: Number(wrap(azimuth).toFixed(4)),
  elevation_deg: Number(clamp(elevation, -90, 90).toFixed(4)),
});

// The peak radiance for a hue, a strength and a bandwidth. Black has no hue, and counts as white.
function peak(hue, level, sigma) {
  const tone = luminance(hue) > 0 ? hue : [1, 1, 1];
  return scale(tone, level / (luminance(tone) * lobeSolidAngle(sigma)));
}

export const move = (azimuth, elevation) => change("move", () => placed(azimuth, elevation));
export const nudge = (right, up) =>
  change("move", (light) => placed(light.azimuth_deg + right, light.elevation_deg + up));
export function turn(degrees, from = state.lights) {
  const turned = from.map((light) => ({ ...light, ...placed(light.azimuth_deg + degrees, light.elevation_deg) }));
  replace(turned, state.selected, "turn");
}
export const setStrength = (level) => change("strength", ({ color, sigma }) => ({ color: peak(color, level, sigma) }));
export const brighten = (stops) => change("strength", ({ color }) => ({ color: scale(color, 2 ** stops) }));
export const tint = (hue) => change("tint", (light) => ({ color: peak(hue, strength(light), light.sigma) }));
export const toggle = () => change(null, ({ off }) => ({ off: !off }));
export const resize = (size) =>
  change("size", (light) => {
    const sigma = clamp(size(light.sigma), ...settings.sigma_range);
    return { sigma, color: peak(light.color, strength(light), sigma) };
  });

function append(light) {
  if (state.lights.length < settings.max_lights) replace([...state.lights, light], state.lights.length);
  else report(`There are ${settings.max_lights} lights, which is the limit. Delete one first.`);
}

export function add(azimuth = -135, elevation = 35) {
  const sigma = settings.new_sigma;
  append({ ...placed(azimuth, elevation), sigma, color: peak([1, 1, 1], settings.new_strength, sigma) });
}

export function duplicate() {
  const light = selected();
  if (light) append({ ...light, ...placed(light.azimuth_deg + 20, light.elevation_deg) });
}

export const remove = () => selected() && replace(state.lights.toSpliced(state.selected, 1), state.selected);
