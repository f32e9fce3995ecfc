// Starts the editor: opening files, keeping the texture up to date, buttons and keys.
import { $, ARROWS } from "./dom.js";
import * as lights from "./lights.js";
import { connectDivider } from "./layout.js";
import { createPanels } from "./panels.js";
import { createPanorama } from "./panorama.js";
import { ask, call, documentOf, download, fetchTexture, report, settings, working } from "./server.js";
import { amend, canRedo, canUndo, edit, redo, state, subscribe, undo } from "./store.js";
import { createViewport } from "./viewport.js";

// Edits outlive a reload and a closed tab, for as long as the server keeps the photo.
const STORAGES = [sessionStorage, localStorage];

let panes = [];
// What the panes now show.
const shown = { photo: null, document: null };
let updating = false;

// Lights that nobody has touched follow the camera.
const lightsLag = () => state.estimated && JSON.stringify(state.estimated) !== JSON.stringify(state.camera);

// One request at a time, always for the newest state, so that a drag never builds a queue.
async function update() {
  if (updating) return;
  updating = true;
  const stale = () => lightsLag() || shown.photo !== state.photo.id || shown.document !== documentOf(state);
  if (stale()) {
    await working("Updating…", async () => {
      while (stale()) await catchUp();
    });
  }
  updating = false;
}

async function catchUp() {
  if (lightsLag()) {
    const { photo, camera } = state;
    const estimate = await estimatedLights();
    if (state.estimated && state.photo === photo) amend({ ...estimate, estimated: camera });
  }
  const wanted = state;
  const isNew = shown.photo !== wanted.photo.id;
  const [texture, image] = await Promise.all([fetchTexture(wanted), isNew && fetchPhoto(wanted.photo)]);
  for (const pane of panes) {
    if (isNew) pane.setPhoto(image);
    pane.setTexture(texture);
    pane.repaint();
  }
  Object.assign(shown, { photo: wanted.photo.id, document: documentOf(wanted) });
  document.body.classList.remove("empty");
}

async function fetchPhoto({ id }) {
  const file = await (await call(`photos/${id}/image`)).blob();
  return createImageBitmap(file, { premultiplyAlpha: "none" });
}

async function estimatedLights() {
  const found = (await (await ask(state, "estimate")).json()).lights;
  return { lights: found, selected: state.selected < found.length ? state.selected : 0 };
}

function begin({ id, name, camera, seed, lights, estimated, notice }) {
  report(notice);
  edit({ photo: { id, name, camera }, camera, seed, lights, selected: 0, estimated: estimated && camera });
}

function open(file) {
  if (!file) return;
  report("");
  const query = new URLSearchParams({ name: file.name });
  if (!/\.json$/i.test(file.name)) {
    working("Estimating the light…", async () => {
      if (file.size > settings.max_upload) throw new Error(`${file.name}: ${settings.too_large}`);
      begin(await (await call(`photos?${query}`, file)).json());
    });
  } else if (state) {
    working("Reading…", async () => lights.replace((await (await call(`lights?${query}`, file)).json()).lights));
  } else {
    report(`${file.name}: these lights need a photo. Open one first.`);
  }
}

const choose = () => $("#file").click();
const nextSeed = () => edit({ seed: (state.seed + 1) % (settings.max_seed + 1) });
const showKeys = () => $("#keys").showModal();
const showExport = () => $("#export").showModal();

function connectButtons() {
  const actions = {
    undo, redo, choose,
    open: choose,
    add: () => lights.add(),
    duplicate: lights.duplicate,
    delete: lights.remove,
    "next-seed": nextSeed,
    "show-keys": showKeys,
    "show-export": showExport,
    "reset-camera": () => edit({ camera: state.photo.camera }),
    "reset-lights": () =>
      working("Estimating the light…", async () => {
        const { photo, camera } = state;
        const estimate = await estimatedLights();
        if (state.photo === photo) edit({ ...estimate, estimated: camera });
      }),
    download: () => working("Exporting…", () => download(state, new FormData($("#export form")))),
  };
  for (const [id, action] of Object.entries(actions)) $(`#${id}`).addEventListener("click", action);
  $("#export form").addEventListener("change", ({ currentTarget: form }) => {
    form.lamps.disabled = form.to.value === "result";
  });
}

function connectFiles() {
  $("#file").addEventListener("change", ({ target }) => {
    open(target.files[0]);
    target.value = "";
  });
  addEventListener("paste", (event) => open(event.clipboardData.files[0]));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") open(event.dataTransfer.files[0]);
    });
  }
}

const EDITING_KEYS = {
  a: () => lights.add(), d: lights.duplicate, m: lights.toggle, delete: lights.remove, backspace: lights.remove,
  "+": () => lights.brighten(0.25), "=": () => lights.brighten(0.25), "-": () => lights.brighten(-0.25),
  "[": () => lights.resize((sigma) => sigma / 1.2), "]": () => lights.resize((sigma) => sigma * 1.2),
  ",": () => lights.turn(-5), ".": () => lights.turn(5),
  n: nextSeed, e: showExport,
};

function actionFor({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  const letter = key.toLowerCase();
  // AltGr, which many keyboards need for brackets, arrives as Ctrl and Alt together.
  if (metaKey || (ctrlKey && !altKey)) return { z: shiftKey ? redo : undo, y: redo }[letter];
  if (target.type === "number") return null;
  const anyTime = { o: choose, "?": showKeys, escape: () => report("") }[letter];
  if (anyTime || !state) return anyTime;
  if (/^\d$/.test(key)) return () => $("#handles").children[key]?.focus();
  if (key in ARROWS && target.type !== "range" && !altKey) {
    return () => lights.nudge(...ARROWS[key].map((sign) => sign * (shiftKey ? 10 : 1)));
  }
  return EDITING_KEYS[letter];
}

addEventListener("keydown", (event) => {
  const action = !event.defaultPrevented && !$("dialog[open]") && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
$("#error button").addEventListener("click", () => report(""));

await working("Starting…", async () => {
  const start = await (await call("start")).json();
  Object.assign(settings, start.settings);
  panes = await Promise.all([createViewport(), createPanorama()]);
  createPanels();
  connectButtons();
  connectFiles();
  connectDivider();
  subscribe(update);
  subscribe(() => {
    $("#name").textContent = state.photo.name;
    document.title = `${state.photo.name} – EverLight`;
    [$("#undo").disabled, $("#redo").disabled] = [!canUndo(), !canRedo()];
    for (const storage of STORAGES) storage.setItem("state", JSON.stringify(state));
  });
  const stored = STORAGES.map((storage) => JSON.parse(storage.getItem("state")));
  const kept = stored.find((each) => start.open.includes(each?.photo.id));
  if (kept) edit(kept);
  else if (start.first) begin(start.first);
});
