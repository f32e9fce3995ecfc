// The Export dialog.
import { $, finishTyping, onClick } from "./dom.js";
import { ask, settings } from "./server.js";
import { working } from "./status.js";
import { work } from "./store.js";

const form = $("#export form");

export function showExport() {
  finishTyping();
  showChoices();
  $("#export").showModal();
  form.querySelector("[name=to]:checked").focus();
}

function showChoices() {
  const { to, lamps, colorspace } = form.elements;
  lamps.disabled = to.value === "result";
  colorspace.disabled = settings.rec709_only.includes(to.value);
  if (colorspace.disabled) colorspace.value = "rec709";
  $("#plate").hidden = !form.querySelector("[name=to][data-scene]:checked");
  $("#plate").textContent = work.plate
    ? "The scene's plate is your photo at its full size."
    : "The plate is the result's copy, of at most 2048 pixels. For the full size, open the original photo here once.";
}

async function download() {
  const { to, width, lamps, colorspace } = form.elements;
  const choices = { to: to.value, width: Number(width.value), lamps: lamps.checked, colorspace: colorspace.value };
  const name = work.name.replace(/(-result)?\.\w+$/, "");
  const response = await ask("download", choices);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = name + response.headers.get("X-Name-Ending");
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function connectExport() {
  onClick("#show-export", showExport);
  form.addEventListener("change", showChoices);
  // The dialog stays until the file has come, and so takes the second click of a double one.
  $("#download").addEventListener("click", async (event) => {
    event.preventDefault();
    Object.assign(event.target, { disabled: true, textContent: "Exporting…" });
    await working("Exporting…", download);
    Object.assign(event.target, { disabled: false, textContent: "Download" });
    $("#export").close();
  });
}
