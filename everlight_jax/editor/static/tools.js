// Tools that take their evidence from clicks on the photo, with a magnifier to place them.
import { place } from "./balls.js";
import { $, finishTyping, keepChildren, onClick, percent, position } from "./dom.js";
import { STOPS, createField } from "./field.js";
import { clamp } from "./geometry.js";
import * as lights from "./lights.js";
import { written } from "./numbers.js";
import { askThen, settings } from "./server.js";
import { inform, report, working } from "./status.js";
import { amend, state, subscribe, work } from "./store.js";

const MAGNIFICATION = 4;
const stage = $("#viewport");
const measured = { points: [], metres: 1 };
let [tool, points, photo] = [null, [], null];

const TOOLS = {
  place: {
    prompts: ["Click the ground where the object stands"],
    use([[u, v]]) {
      $("#show-balls").checked = true;
      place({ u, v });
    },
  },
  measure: {
    prompts: ["Click one end of a known length on the ground, or the foot of an upright thing", "Click its other end"],
    use(points) {
      measured.points = points;
      $("#measure").showModal();
    },
  },
  aim: {
    prompts: ["Click the foot of an upright thing", "Click its tip", "Click the shadow of that tip"],
    use: (points) =>
      working("Aiming…", () =>
        askThen("shadow", { points }, (angles) => {
          lights.aim(...angles);
          const [azimuth, elevation] = angles.map((angle) => written(Number(angle.toFixed(1))));
          inform(`Light ${state.selected} is now at azimuth ${azimuth}° and elevation ${elevation}°.`);
        }),
      ),
  },
  grey: {
    prompts: ["Click something grey or white that is lit as your object will be"],
    use: (points) => working("Balancing…", () => askThen("grey", { points }, (gain) => lights.applyGain("scene", gain))),
  },
};

// Takes a tool up, or puts it down if it is the one in hand.
export function chooseTool(name) {
  finishTyping();
  [tool, points] = [name === tool ? null : name, []];
  if (tool) report("");
  draw();
  if (state) amend({});
}

// Returns the function that gives the magnifier its photo.
export function connectTools() {
  const [cover, loupe] = [$("#cover"), $("#loupe")];
  const pointAt = (event) => position(stage, event).map((at) => clamp(at, 0, 1));
  for (const name of Object.keys(TOOLS)) onClick(`#tool-${name}`, () => chooseTool(name));
  // Unlike a click, this event has the fractions of a pixel.
  cover.addEventListener("pointerup", (event) => {
    if (event.button !== 0) return;
    const [{ prompts, use }, marked] = [TOOLS[tool], (points = [...points, pointAt(event)])];
    if (marked.length < prompts.length) return draw();
    chooseTool(null);
    use(marked);
  });
  cover.addEventListener("pointermove", (event) => {
    const [u, v] = pointAt(event);
    const side = (loupe.clientWidth * photo.width) / stage.clientWidth / MAGNIFICATION;
    const context = loupe.getContext("2d");
    context.clearRect(0, 0, loupe.width, loupe.height);
    context.drawImage(photo, u * photo.width - side / 2, v * photo.height - side / 2, side, side, 0, 0, loupe.width, loupe.height);
    Object.assign(loupe.parentElement.style, { left: percent(u), top: percent(v) });
    loupe.parentElement.classList.toggle("under", v < 0.4);
    draw([u, v]);
  });
  connectMeasure();
  let id = null;
  subscribe(() => {
    if (id === work.id) return;
    [id, tool, points] = [work.id, null, []];
    draw();
  });
  return (image) => (photo = image);
}

function draw(pointer) {
  stage.classList.toggle("marking", Boolean(tool));
  for (const name of Object.keys(TOOLS)) $(`#tool-${name}`).ariaPressed = name === tool;
  $("#prompt").textContent = tool ? `${TOOLS[tool].prompts[points.length]}. Esc cancels.` : "";
  $("#marks polyline").setAttribute("points", [...points, pointer ?? []].flat().join(" "));
  keepChildren($("#dots"), points.length, () => document.createElement("i")).forEach((dot, index) => {
    Object.assign(dot.style, { left: percent(points[index][0]), top: percent(points[index][1]) });
  });
}

function connectMeasure() {
  const { commit } = createField("#measure-field", {
    id: "length", label: "True length", unit: "m", limits: settings.height_range, scale: STOPS,
    get: () => measured.metres,
    set(metres) {
      measured.metres = metres;
      amend({});
    },
  });
  $("#measure form").addEventListener("submit", (event) => {
    if (event.submitter.value !== "set") return;
    if (!commit()) return event.preventDefault();
    const upright = event.target.elements.lie.value === "upright";
    working("Measuring…", () => askThen("height", { ...measured, upright }, (camera_height) => place({ camera_height })));
  });
}
