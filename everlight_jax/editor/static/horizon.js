// The horizon, by which the camera is corrected. Points here lie on the frame's plane at depth one.
import { $, onDrag, position } from "./dom.js";
import { RADIANS, clamp, dot, frame, minus, scale, sum } from "./geometry.js";
import { setCamera } from "./lights.js";
import { amend, state, subscribe } from "./store.js";

const stage = $("#viewport");
const degrees = (radians) => Number((radians / RADIANS).toFixed(3));

// The horizon stays where the photo shows it, so the pitch changes with the field of view.
export function setFieldOfView(fov_deg) {
  const zoom = frame({ ...state.camera, fov_deg }).width / frame(state.camera).width;
  setCamera({ fov_deg, pitch_deg: degrees(Math.atan(zoom * Math.tan(state.camera.pitch_deg * RADIANS))) }, "fov_deg");
}

// Its direction, the way to the ground, and the ends of the part in the frame, if any is.
function horizon() {
  const [{ pitch_deg, roll_deg }, { width, height }] = [state.camera, frame(state.camera)];
  const [cosine, sine] = [Math.cos(roll_deg * RADIANS), Math.sin(roll_deg * RADIANS)];
  const [along, down] = [[cosine, sine, 0], [sine, -cosine, 0]];
  const middle = scale(down, Math.tan(clamp(pitch_deg, -89.9, 89.9) * RADIANS));
  const spans = [width, height].map((side, axis) =>
    [-side / 2, side / 2].map((edge) => (edge - middle[axis]) / along[axis]).sort((a, b) => a - b),
  );
  const [from, to] = [Math.max(spans[0][0], spans[1][0]), Math.min(spans[0][1], spans[1][1])];
  const at = (share) => sum(middle, scale(along, from + share * (to - from)));
  return { along, down, at: from < to ? at : null };
}

function levelThrough(point, [x, y]) {
  const roll = Math.atan2(y, x);
  const pitch = Math.atan(dot(point, [Math.sin(roll), -Math.cos(roll), 0]));
  setCamera({ pitch_deg: degrees(pitch), roll_deg: degrees(roll) }, "horizon");
}

export function connectHorizon() {
  function onLevelling(selector, start) {
    const begin = (press) => {
      const [follow, { width, height }] = [start(press), frame(state.camera)];
      stage.classList.add("levelling");
      return (across, down) => follow([across * width, -down * height, 0]);
    };
    onDrag($(selector), stage, begin, () => {
      stage.classList.remove("levelling");
      amend({});
    });
  }

  onLevelling("#horizon .grip", () => {
    const { at, along } = horizon();
    return (shift) => levelThrough(sum(at(0.5), shift), along);
  });
  for (const [selector, moved, fixed] of [["#left-knob", 0.1, 0.9], ["#right-knob", 0.9, 0.1]]) {
    onLevelling(selector, () => {
      const { at, down } = horizon();
      // A knob moves only across the line, so it cannot pass the other and turn the world over.
      const knob = (shift) => sum(at(moved), scale(down, dot(shift, down)));
      return (shift) => levelThrough(at(fixed), scale(minus(knob(shift), at(fixed)), moved - fixed));
    });
  }
  onLevelling("#horizon-note", (press) => {
    const [[u, v], { width, height }, { along }] = [position(stage, press), frame(state.camera), horizon()];
    return (shift) => levelThrough(sum([(u - 0.5) * width, (0.5 - v) * height, 0], shift), along);
  });
  subscribe(draw);
}

function draw() {
  const [{ width, height }, { at }, isWanted] = [frame(state.camera), horizon(), $("#show-horizon").checked];
  const lines = { "#horizon .line": [0, 1], "#horizon .grip": [0, 1], "#left-knob": [0.1, 0.1], "#right-knob": [0.9, 0.9] };
  for (const [selector, shares] of Object.entries(lines)) {
    shares.forEach((share, end) => {
      const [x, y] = at?.(share) ?? [9 * width, 0];
      $(selector).setAttribute(`x${end + 1}`, 0.5 + x / width);
      $(selector).setAttribute(`y${end + 1}`, 0.5 - y / height);
    });
  }
  const [note, isBelow] = [$("#horizon-note"), state.camera.pitch_deg > 0];
  $("#horizon").toggleAttribute("hidden", !isWanted);
  // It is only faded, since it may be what is being dragged.
  note.classList.toggle("faded", !isWanted || Boolean(at));
  note.classList.toggle("below", isBelow);
  note.textContent = `The horizon is ${isBelow ? "below" : "above"} the frame. Drag this to fetch it`;
}
