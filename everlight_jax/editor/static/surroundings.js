// What the map shows outside the photo: that of a seed, which picks a guide, or the user's panorama.
import { $, keepChildren, onClick } from "./dom.js";
import { WHOLE, createField } from "./field.js";
import { ask, settings, upload } from "./server.js";
import { working } from "./status.js";
import { edit, same, state, subscribe, work } from "./store.js";
import { guideNames, isUpToDate, viewOf } from "./texture.js";

const PAGE = 6;
// Each thumbnail takes a pass of the generator, so they wait until the edits pause.
const PAUSE_MS = 400;

// What each button's picture was drawn for.
const drawn = [];
let [isInSight, isDrawing, timer] = [false, false, null];

const choose = (seed, gesture = null) => edit({ seed: seed % (settings.max_seed + 1), guide: null }, gesture);
const seedOf = (index) => (state.seed - (state.seed % PAGE) + index) % (settings.max_seed + 1);
const wanted = (index) => [viewOf(state), seedOf(index)];

export const nextSeed = () => choose(state.seed + 1, "seed");

export async function usePanorama(file) {
  const { id } = work;
  const guide = await upload(`works/${id}/guide`, file.name, file);
  if (work.id === id) edit({ guide });
}

export function connectSurroundings() {
  createField("#seed-field", {
    id: "seed", label: "Seed", limits: [0, settings.max_seed], scale: WHOLE,
    get: () => state.seed, set: (seed) => edit({ seed }, "seed"),
  });
  onClick("#more", () => choose(seedOf(PAGE)));
  onClick("#own-guide button", () => edit({ guide: null }));
  onClick("#choose-panorama", () => $("#panorama-file").click());
  $("#panorama-file").addEventListener("change", ({ target }) => {
    const [file] = target.files;
    if (file) working("Reading the panorama…", () => usePanorama(file));
    target.value = "";
  });
  new IntersectionObserver((entries) => {
    isInSight = entries.at(-1).isIntersecting;
    drawSoon();
  }).observe($("#guides"));
  subscribe(show);
  subscribe(drawSoon);
}

function show() {
  const names = guideNames();
  keepChildren($("#guides"), PAGE, createButton).forEach((button, index) => {
    const seed = seedOf(index);
    button.ariaPressed = !state.guide && seed === state.seed;
    button.ariaLabel = button.title = `Seed ${seed}${names.length ? `: ${names[seed % names.length]}` : ""}`;
    button.classList.toggle("waiting", !same(drawn[index], wanted(index)));
  });
  $("#choose-panorama").hidden = !names.length;
  $("#own-guide").hidden = !state.guide;
  $("#own-guide span").textContent = state.guide?.name ?? "";
}

function createButton(index) {
  const button = document.createElement("button");
  button.append(document.createElement("canvas"));
  button.addEventListener("click", () => choose(seedOf(index)));
  return button;
}

function drawSoon() {
  clearTimeout(timer);
  // Whatever fails here fails for the map too, and is reported then.
  timer = setTimeout(() => drawAll().catch(() => {}), PAUSE_MS);
}

async function drawAll() {
  if (isDrawing) return;
  isDrawing = true;
  try {
    const buttons = [...$("#guides").children];
    while (isInSight && isUpToDate()) {
      const index = buttons.findIndex((_, index) => !same(drawn[index], wanted(index)));
      if (index < 0) break;
      const [subject, canvas] = [wanted(index), buttons[index].firstChild];
      const response = await ask("surroundings", { state: { ...state, seed: seedOf(index), guide: null } });
      const image = await createImageBitmap(await response.blob());
      Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
      drawn[index] = subject;
      show();
    }
  } finally {
    isDrawing = false;
  }
}
