// The reference balls: where they stand, and steering a light by the shadow that it gives them.
import { $, ARROWS, onDrag, percent, position } from "./dom.js";
import { angles, clamp, direction, dot, frame, minus, project, ray, scale, strength, sum } from "./geometry.js";
import * as lights from "./lights.js";
import { settings } from "./server.js";
import { edit, state, subscribe } from "./store.js";

const stage = $("#viewport");
const towards = (light) => direction(light.azimuth_deg, light.elevation_deg);

// `layout` of geometry/ground.py, seen from the eye and shrunk by `metres` to depth one.
export function layout({ camera, placement } = state) {
  const view = frame(camera);
  const [foot, side] = [ray(view, placement.u, placement.v), Math.min(view.width, view.height)];
  const onGround = -foot[1] > settings.horizon_margin * side;
  const [ground, radius] = [onGround ? foot[1] : -1 / settings.floating_depth, placement.size * side];
  const centres = [-1, 0, 1].map((step) => sum(foot, [step * settings.ball_spacing * radius, radius, 0]));
  return { view, foot, centres, radius, ground, onGround, metres: placement.camera_height / -ground };
}

export function place(changes, gesture = null) {
  const { u, v, size, ...rest } = { ...state.placement, ...changes };
  const held = { u: clamp(u, 0, 1), v: clamp(v, 0, 1), size: clamp(size, ...settings.size_range) };
  edit({ placement: { ...state.placement, ...rest, ...held } }, gesture);
}

export function connectBalls() {
  const [balls, canvas] = [$("#balls"), $("#viewport > canvas")];
  const grow = (factor) => place({ size: state.placement.size * factor }, "ball size");
  onDrag(canvas, stage, (press) => grab(position(stage, press))?.());
  onDrag($("#shadow"), stage, () => steer(layout().centres[1], shadowPosition()));
  canvas.addEventListener("pointermove", (event) => {
    if (!event.buttons) canvas.style.cursor = grab(position(stage, event)) ? "grab" : "";
  });
  canvas.addEventListener("wheel", (event) => {
    if (!isOnBall(position(stage, event))) return;
    event.preventDefault();
    grow(2 ** (-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 1000, 0.1)));
  });
  balls.addEventListener("keydown", (event) => {
    const [[right, up], growth] = [ARROWS[event.key] ?? [0, 0], { "+": 1.1, "=": 1.1, "-": 1 / 1.1 }[event.key]];
    if (event.ctrlKey || event.metaKey) return;
    if (growth) grow(growth);
    else if (right || up) place({ u: state.placement.u + right / 50, v: state.placement.v - up / 50 }, "place");
    else return;
    event.preventDefault();
  });
  subscribe(() => {
    const { u, v } = state.placement;
    put(balls, [u, v]);
    put($("#shadow"), shadowPosition());
  });
}

function put(element, point) {
  element.hidden = !$("#show-balls").checked || !point?.every((at) => at >= 0 && at <= 1);
  if (point) Object.assign(element.style, { left: percent(point[0]), top: percent(point[1]) });
}

// The point of a ray that is nearest to `centre`.
function nearest(origin, along, centre) {
  return sum(origin, scale(along, Math.max(dot(minus(centre, origin), along), 0) / dot(along, along)));
}

function isOnBall(point) {
  const { view, centres, radius } = layout();
  const miss = (centre) => Math.hypot(...minus(nearest([0, 0, 0], ray(view, ...point), centre), centre));
  return $("#show-balls").checked && centres.some((centre) => miss(centre) < radius);
}

// A point at or above the horizon stands for one very far away.
function groundAt(point) {
  const { view, ground } = layout();
  const along = ray(view, ...point);
  const [x, , z] = scale(along, ground / Math.min(along[1], -1e-3));
  return [x, ground, z];
}

// Where the photo shows the centre of the middle ball's shadow, for the selected light.
function shadowPosition() {
  const [light, { view, centres, ground, onGround }] = [lights.selected(), layout()];
  if (!light || light.off || light.elevation_deg <= 0 || !onGround) return null;
  const up = towards(light);
  const point = project(view, sum(centres[1], scale(up, (ground - centres[1][1]) / up[1])));
  return point && !isOnBall(point) ? point : null;
}

// The drag that makes the shadow of `blocker` follow the pointer from (u, v).
const steer = (blocker, [u, v]) => (across, down) =>
  lights.move(...angles(minus(blocker, groundAt([u + across, v + down]))));

// What starts a drag at this point of the photo, if a ball or a shadow is there.
function grab(point) {
  if (isOnBall(point)) {
    const { u, v } = state.placement;
    return () => (across, down) => place({ u: u + across, v: v + down }, "place");
  }
  const [{ view, centres, radius, onGround }, spot] = [layout(), groundAt(point)];
  if (!$("#show-balls").checked || !onGround || ray(view, ...point)[1] >= 0) return null;
  const rank = (index) => (index === state.selected ? Infinity : strength(state.lights[index]));
  for (const index of [...state.lights.keys()].sort((a, b) => rank(b) - rank(a))) {
    const light = state.lights[index];
    for (const centre of light.off || light.elevation_deg <= 0 ? [] : centres) {
      const blocker = nearest(spot, towards(light), centre);
      if (Math.hypot(...minus(blocker, centre)) > radius) continue;
      return () => {
        lights.select(index);
        return steer(blocker, point);
      };
    }
  }
  return null;
}
