// Starts the editor.
import { $, onClick } from "./dom.js";
import { connectExport } from "./exporting.js";
import { connectFiles } from "./files.js";
import { connectKeys } from "./keys.js";
import { connectDivider } from "./layout.js";
import { connectList } from "./list.js";
import { connectPages } from "./pages.js";
import { createPanels } from "./panels.js";
import { createPanorama } from "./panorama.js";
import { connectSaving } from "./saving.js";
import { get, settings } from "./server.js";
import { working } from "./status.js";
import { edit, future, past, redo, subscribe, undo, work } from "./store.js";
import { connectSurroundings } from "./surroundings.js";
import { connectTexture } from "./texture.js";
import { createViewport } from "./viewport.js";

function connectHistory() {
  onClick("#undo", undo);
  onClick("#redo", redo);
  onClick("#start-over", () => edit(work.initial));
  subscribe(() => ([$("#undo").disabled, $("#redo").disabled] = [!past.length, !future.length]));
}

await working("Starting…", async () => {
  const start = await get("start");
  Object.assign(settings, start.settings);
  connectTexture(await Promise.all([createViewport(), createPanorama()]));
  connectSaving();
  connectHistory();
  connectList();
  createPanels();
  connectSurroundings();
  connectDivider();
  connectExport();
  connectFiles();
  connectKeys();
  connectPages(start.first);
});
