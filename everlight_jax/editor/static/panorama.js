// The panorama pane: the map, the photo's outline and a handle for each light.
import { $, keepChildren, onDrag, percent, position } from "./dom.js";
import { angles, clamp, direction, frame, ray, scale, sum, wrap } from "./geometry.js";
import * as lights from "./lights.js";
import { written } from "./numbers.js";
import { createPainter, eachFrame } from "./painter.js";
import { state, subscribe } from "./store.js";

const STEPS = 128;
const stage = $("#panorama");

export async function createPanorama() {
  const painter = await createPainter($("#panorama canvas"), "panorama.glsl");
  const repaint = eachFrame(() => state && painter.paint(state, { gain: 2 ** $("#exposure").value }));
  new ResizeObserver(repaint).observe(stage);
  subscribe(repaint);
  subscribe(drawOverlay);

  $("#exposure").addEventListener("input", ({ target }) => {
    $("#stops").value = written(target.valueAsNumber);
    repaint();
  });
  // The first click of two may have been on a dialog that has since closed.
  let firstPress = null;
  addEventListener("mousedown", ({ detail, target }) => detail === 1 && (firstPress = target), true);
  $("#panorama canvas").addEventListener("dblclick", (event) => {
    if (firstPress !== event.target) return;
    const [u, v] = position(stage, event);
    lights.add(360 * u - 180, 90 - 180 * v);
  });
  return painter;
}

function drawOverlay() {
  keepChildren($("#handles"), state.lights.length, createHandle).forEach((handle, index) => {
    const { azimuth_deg, elevation_deg, off } = state.lights[index];
    handle.style.left = percent(wrap(azimuth_deg) / 360 + 0.5);
    handle.style.top = percent(0.5 - elevation_deg / 180);
    handle.classList.toggle("off", Boolean(off));
    handle.ariaPressed = index === state.selected;
    handle.tabIndex = index === state.selected ? 0 : -1;
    handle.ariaLabel = `Light ${index}: azimuth ${azimuth_deg.toFixed(0)}°, elevation ${elevation_deg.toFixed(0)}°`;
  });
  const view = frame(state.camera);
  // A point goes round the frame as u and v rise, rest and fall in turn.
  const side = (turn) => clamp(1.5 - Math.abs(4 * (turn % 1) - 1.5), 0, 1);
  $("#frame").setAttribute("d", outline((turn) => ray(view, side(turn), side(turn + 0.75))));
  $("#lobe").setAttribute("d", lights.selected() ? outline(ringAround(lights.selected())) : "");
}

function createHandle(index) {
  const handle = Object.assign(document.createElement("button"), { textContent: index });
  handle.addEventListener("click", () => lights.select(index));
  handle.addEventListener("wheel", (event) => {
    event.preventDefault();
    lights.select(index);
    lights.brighten(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 200, 0.25));
  });
  onDrag(handle, stage, ({ shiftKey }) => {
    lights.select(index);
    const before = state.lights;
    if (shiftKey) return (across) => lights.turn(360 * across, before);
    const { azimuth_deg, elevation_deg } = state.lights[index];
    return (across, down) => lights.move(azimuth_deg + 360 * across, elevation_deg - 180 * down);
  });
  return handle;
}

// The circle at two bandwidths, which holds 86% of a light's flux.
function ringAround({ azimuth_deg, elevation_deg, sigma }) {
  const [centre, above] = [0, 90].map((up) => direction(azimuth_deg, elevation_deg + up));
  const [beside, angle] = [direction(azimuth_deg + 90, 0), 2 * Math.asin(Math.min(sigma, 1))];
  return (turn) => {
    const outwards = sum(scale(above, Math.cos(2 * Math.PI * turn)), scale(beside, Math.sin(2 * Math.PI * turn)));
    return sum(scale(centre, Math.cos(angle)), scale(outwards, Math.sin(angle)));
  };
}

// A closed curve of directions as an SVG path, repeated a turn to each side so as to cross the seam.
function outline(curve) {
  const points = Array.from({ length: STEPS + 1 }, (_, step) => angles(curve(step / STEPS)));
  for (let i = 1; i <= STEPS; i++) points[i][0] = points[i - 1][0] + wrap(points[i][0] - points[i - 1][0]);
  const copy = (shift) => `M${points.map(([x, y]) => `${(x + shift).toFixed(2)} ${-y.toFixed(2)}`).join("L")}`;
  return [-360, 0, 360].map(copy).join("");
}
