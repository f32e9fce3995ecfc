// Keeps the photo, the residual map and the estimated lights up with the state.
import { ask, askThen, call } from "./server.js";
import { working } from "./status.js";
import { amend, same, state, subscribe, work } from "./store.js";

// What the panes now show.
const shown = { id: null, map: null, view: null, gain: [1, 1, 1], ambient: [0, 0, 0], sun: null, guides: [] };
let updating = false;

// What decides the estimate, and what decides the map.
export const viewOf = ({ camera, sun }) => [work.id, camera, sun];
const mapOf = (state) => [viewOf(state), state.seed, state.guide, state.ambient_gain, state.lights.filter((light) => !light.off)];

// The flux of the ambient light, and the factor by which the texture lags behind its gain.
export const ambientFlux = () => shown.ambient.map((value, i) => value * state.ambient_gain[i]);
export const ambientLag = () => state.ambient_gain.map((value, i) => value / (shown.gain[i] || 1));

// The number of the light that is the estimated sun, or −1.
export const sunIndex = () => state.lights.indexOf(state.lights.filter((light) => !light.off)[shown.sun]);

// The guides that seeds take in turn. Weights that have none have no sun to switch either.
export const guideNames = () => shown.guides;
export const isUpToDate = () => !state.stale && same(shown.map, mapOf(state));

// One request at a time, always for the newest state, so that a drag never builds a queue.
export function connectTexture(panes) {
  subscribe(() => {
    if (updating || isUpToDate()) return;
    updating = true;
    working("Updating…", async () => {
      try {
        while (!isUpToDate()) await catchUp(panes);
      } finally {
        updating = false;
      }
    });
  });
}

async function catchUp(panes) {
  if (state.stale) {
    const view = viewOf(state);
    await askThen("estimate", {}, (lights) => state.stale && amend({ lights, stale: !same(view, viewOf(state)) }));
  }
  const [id, map, view, gain] = [work.id, mapOf(state), viewOf(state), state.ambient_gain];
  const [{ maps, ambient, sun, guides }, image] = await Promise.all([fetchTexture(), shown.id !== id && fetchPhoto(id)]);
  if (id !== work.id) return;
  // Measured once for a view, so that a strength that was typed stays as it was typed.
  if (!same(view, shown.view) || shown.ambient.includes(0)) shown.ambient = ambient.map((value, i) => value / (gain[i] || 1));
  Object.assign(shown, { id, map, view, gain, sun, guides });
  for (const pane of panes) {
    if (image) pane.setPhoto(image);
    pane.setTexture(maps);
  }
  document.body.classList.remove("loading");
  amend({});
}

async function fetchPhoto(id) {
  document.body.classList.add("loading");
  return createImageBitmap(await (await call(`works/${id}/image`)).blob(), { premultiplyAlpha: "none" });
}

// The residual map as half floats, and a small copy of it as floats.
async function fetchTexture() {
  const response = await ask("texture");
  const { heights: [height, small], ...facts } = JSON.parse(response.headers.get("X-Texture"));
  const bytes = await response.arrayBuffer();
  const data = new Float32Array(bytes, 0, 6 * small * small);
  const sharp = { data: new Uint16Array(bytes, data.byteLength), width: 2 * height, height };
  return { maps: { blurred: { data, width: 2 * small, height: small }, sharp }, ...facts };
}
