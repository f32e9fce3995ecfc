// Files that are chosen, dropped or pasted: a photo, a result as a folder or a zip, a panorama or lights.
import { $, onClick } from "./dom.js";
import * as lights from "./lights.js";
import { goTo, isEditing } from "./pages.js";
import { upload } from "./server.js";
import { inform, report, working } from "./status.js";
import { edit, past, work } from "./store.js";
import { usePanorama } from "./surroundings.js";
import { guideNames } from "./texture.js";

const RECORD = "result.json";

export const chooseFile = () => $("#file").click();

async function begin(...sent) {
  const { id, is_result } = await upload("works", ...sent);
  await goTo(id);
  // A result opens as it is in the file. What has been done to it since is one undo away.
  if (is_result) edit(work.initial);
  else if (past.length) inform("You have worked on this photo before, and here are your edits.");
}

// The files that the record lists are sent end to end. `find` gives one by name, if it is there.
async function beginResult(name, find) {
  const record = await find(RECORD);
  if (!record) throw new Error(`${name}: has no ${RECORD}, so is not a result. Open one photo, or one result's folder.`);
  // What is wrong with a damaged record is for the server to say.
  const listed = await record.text().then((text) => Object.keys(JSON.parse(text).files)).catch(() => []);
  const own = [record, ...(await Promise.all(listed.map(find))).filter(Boolean)];
  return begin(name, new Blob(own), own.map((file) => ["file", `${file.size}:${file.name}`]));
}

// A 360° panorama is no photo, but it can surround the one that is open.
async function openPicture(file, target) {
  if (!isEditing() || !guideNames().length) return begin(file.name, file);
  if (target?.closest?.("#surroundings")) return usePanorama(file);
  await begin(file.name, file).catch(async (refusal) => {
    await usePanorama(file).catch(() => Promise.reject(refusal));
    inform(`${file.name} is a panorama, so it now surrounds your photo.`);
  });
}

async function openFiles(files, target) {
  const find = (name) => files.find((file) => file.name === name);
  if (files.length > 1 && find(RECORD)) return beginResult("result", find);
  if (files.length > 1) throw new Error(`These are ${files.length} files. Open one photo at a time.`);
  const [file] = files;
  if (file.name === RECORD) throw new Error(`${RECORD}: is only part of a result. Drop in its whole folder.`);
  if (!/\.json$/i.test(file.name)) return openPicture(file, target);
  if (!isEditing()) throw new Error(`${file.name}: these lights need a photo. Open one first.`);
  lights.replace(await upload("lights", file.name, file));
}

function openFolder(folder) {
  const find = (name) =>
    new Promise((resolve) => {
      const missing = () => resolve(null);
      folder.getFile(name, {}, (entry) => entry.file(resolve, missing), missing);
    });
  return beginResult(folder.name, find);
}

function open(files, folder, target) {
  if (!files.length && !folder) return;
  report("");
  working("Opening…", () => (folder ? openFolder(folder) : openFiles(files, target)));
}

export function connectFiles() {
  for (const selector of ["#open", "#choose"]) onClick(selector, chooseFile);
  $("#file").addEventListener("change", ({ target }) => {
    open([...target.files]);
    target.value = "";
  });
  addEventListener("paste", (event) => open([...event.clipboardData.files]));
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      const { files, items, types } = event.dataTransfer;
      document.body.classList.toggle("dropping", type === "dragover" && types.includes("Files"));
      if (type !== "drop") return;
      const entry = files.length === 1 ? items[0].webkitGetAsEntry() : null;
      open([...files], entry?.isDirectory && entry, event.target);
    });
  }
}
