// The photo pane: the spheres, and the horizon by which the camera is corrected.
import { $, ARROWS, onDrag, percent } from "./dom.js";
import { RADIANS, clamp, direction, dot, frame, ray, scale, sum, wrap } from "./geometry.js";
import { createPainter, eachFrame } from "./painter.js";
import { edit, state, subscribe } from "./store.js";

const SPACING = 2.7; // Between the spheres' centres, in radii.
const stage = $("#viewport");
// Where the spheres are in the frame, and their radius as a share of its shorter side.
const spheres = { u: 0.5, v: 0.74, size: 0.105 };
let ambient = Array(9).fill([0, 0, 0]);
let levelling = false;

export async function createViewport() {
  const painter = await createPainter($("#viewport canvas"), "viewport.glsl");
  const repaint = eachFrame(() => {
    if (!state) return;
    const showGrid = $("#show-grid").checked || levelling || $("#camera").matches(":active");
    painter.paint(state, { ...placeSpheres(), ambient, showGrid, showSpheres: $("#show-spheres").checked });
  });
  const update = () => {
    if (state) drawOverlay();
    repaint();
  };
  new ResizeObserver(update).observe(stage);
  subscribe(update);
  $("#photo-pane .bar").addEventListener("change", update);
  $("#camera").addEventListener("pointerup", update);
  moveSpheres(update);
  moveHorizon(update);

  function setTexture(maps) {
    painter.setTexture(maps);
    ambient = irradianceOf(maps.blurred);
  }
  return { ...painter, setTexture, repaint };
}

// The clamped cosine is close to 3/32 + c/2 + 15c²/32 (Ramamoorthi and Hanrahan 2001), so that
// irradiance is a quadratic in the normal. Its z² term is folded into the others.
function irradianceOf({ data, width, height }) {
  const terms = Array.from({ length: 9 }, () => [0, 0, 0]);
  const k = 15 / 32;
  for (let texel = 0; texel < width * height; texel++) {
    const [column, row] = [(texel % width) + 0.5, Math.floor(texel / width) + 0.5];
    const [x, y, z] = direction((360 * column) / width - 180, 90 - (180 * row) / height);
    const solidAngle = Math.hypot(x, z) * (Math.PI / height) ** 2;
    const squares = [k * (x * x - z * z), k * (y * y - z * z), 2 * k * x * y, 2 * k * y * z, 2 * k * z * x];
    [3 / 32 + k * z * z, x / 2, y / 2, z / 2, ...squares].forEach((weight, term) => {
      for (let channel = 0; channel < 3; channel++) terms[term][channel] += weight * solidAngle * data[3 * texel + channel];
    });
  }
  return terms;
}

// A photo has no scale, so the spheres are put at depth one and the ground just beneath them.
function placeSpheres() {
  const view = frame(state.camera);
  const middle = ray(view, spheres.u, spheres.v);
  const radius = spheres.size * Math.min(view.width, view.height);
  const centres = [-1, 0, 1].map((side) => sum(middle, [side * SPACING * radius, 0, 0]));
  return { centres, radius, ground: middle[1] - radius };
}

function moveSpheres(update) {
  const place = (u, v, size = spheres.size) => {
    Object.assign(spheres, { u: clamp(u, 0, 1), v: clamp(v, 0, 1), size: clamp(size, 0.02, 0.2) });
    update();
  };
  onDrag($("#spheres"), stage, () => {
    const { u, v } = spheres;
    return (across, down) => place(u + across, v + down);
  });
  $("#spheres").addEventListener("wheel", (event) => {
    event.preventDefault();
    place(spheres.u, spheres.v, spheres.size * 2 ** (-event.deltaY / 1000));
  });
  $("#spheres").addEventListener("keydown", (event) => {
    const [right, up] = ARROWS[event.key] ?? [0, 0];
    const growth = { "+": 1.1, "=": 1.1, "-": 1 / 1.1 }[event.key] ?? 1;
    if (!right && !up && growth === 1) return;
    event.preventDefault();
    place(spheres.u + right / 50, spheres.v - up / 50, spheres.size * growth);
  });
}

// The horizon's point nearest the frame's centre, and its direction, on the plane at depth one.
function horizon({ pitch_deg, roll_deg }) {
  const [cosine, sine] = [Math.cos(roll_deg * RADIANS), Math.sin(roll_deg * RADIANS)];
  const drop = Math.tan(clamp(pitch_deg, -89.9, 89.9) * RADIANS);
  return { middle: [drop * sine, -drop * cosine, 0], along: [cosine, sine, 0] };
}

// Two points on the horizon, at which the knobs sit.
function knobs() {
  const [{ middle, along }, { width, height }] = [horizon(state.camera), frame(state.camera)];
  const reach = 0.4 * Math.min(width / Math.abs(along[0]), height / Math.abs(along[1]));
  const centre = Math.abs(along[0]) > 0.7 ? sum(middle, scale(along, -middle[0] / along[0])) : middle;
  return [-reach, reach].map((offset) => sum(centre, scale(along, offset)));
}

function moveHorizon(update) {
  const grips = { "#horizon .grip": [1, 1], "#left-knob": [1, 0], "#right-knob": [0, 1] };
  for (const [selector, follows] of Object.entries(grips)) {
    const start = () => {
      const [points, { width, height }] = [knobs(), frame(state.camera)];
      levelling = true;
      return (across, down) => {
        const [left, right] = points.map((p, i) => sum(p, scale([across * width, -down * height, 0], follows[i])));
        const roll = Math.atan2(right[1] - left[1], right[0] - left[0]);
        const pitch = Math.atan(dot(left, [Math.sin(roll), -Math.cos(roll), 0]));
        const [pitch_deg, roll_deg] = [pitch, roll].map((angle) => Number(wrap(angle / RADIANS).toFixed(2)));
        edit({ camera: { ...state.camera, pitch_deg, roll_deg } }, "horizon");
      };
    };
    onDrag($(selector), stage, start, () => {
      levelling = false;
      update();
    });
  }
}

function drawOverlay() {
  const { aspect, pitch_deg } = state.camera;
  const view = frame(state.camera);
  stage.style.setProperty("--aspect", aspect);
  $("#spheres").hidden = !$("#show-spheres").checked;
  Object.assign($("#spheres").style, {
    left: percent(spheres.u),
    top: percent(spheres.v),
    width: percent(2 * (SPACING + 1.25) * spheres.size * Math.min(1, 1 / aspect)),
    height: percent(2.5 * spheres.size * Math.min(1, aspect)),
    rotate: `${-state.camera.roll_deg}deg`,
  });

  const setLine = (line, ...ends) =>
    ends.forEach(([x, y], end) => {
      line.setAttribute(`x${end + 1}`, 0.5 + x / view.width);
      line.setAttribute(`y${end + 1}`, 0.5 - y / view.height);
    });
  const [{ middle, along }, [left, right]] = [horizon(state.camera), knobs()];
  const ends = [-1, 1].map((side) => sum(middle, scale(along, side * (view.width + view.height))));
  for (const line of document.querySelectorAll("#horizon :not(.knob)")) setLine(line, ...ends);
  setLine($("#left-knob"), left, left);
  setLine($("#right-knob"), right, right);

  const above = [[0, 0], [0, 1], [1, 0], [1, 1]].map(([u, v]) => ray(view, u, v)[1] > 0);
  $("#horizon").toggleAttribute("hidden", !$("#show-horizon").checked);
  $("#horizon-note").hidden = !$("#show-horizon").checked || new Set(above).size > 1;
  $("#horizon-note").textContent = `The horizon is ${pitch_deg > 0 ? "below" : "above"} the frame`;
}
