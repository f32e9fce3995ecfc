// The start page with its recent work, and the way between it and a photo. The address names the work.
import { $, finishTyping, fromTemplate } from "./dom.js";
import { openWork } from "./saving.js";
import { call, get } from "./server.js";
import { report, working } from "./status.js";
import { subscribe, work } from "./store.js";

const HOME = "start";

export const isEditing = () => !document.body.matches(".home");

export async function goTo(id) {
  finishTyping();
  await openWork(id);
  if (location.hash !== `#${id}`) history.pushState(null, "", `#${id}`);
  document.body.classList.remove("home");
  showName();
}

function showName() {
  $("#name").textContent = work.name;
  $("#status").title = `Saved in ${work.folder}`;
  if (isEditing()) document.title = `${work.name} – EverLight`;
}

async function showRecent() {
  finishTyping();
  document.body.classList.add("home");
  document.title = "EverLight";
  const { folder, works } = await get("works");
  $("#workspace").textContent = folder;
  $("#recent").hidden = !works.length;
  $("#recent ul").replaceChildren(...works.map(createCard));
}

function createCard({ id, name, time }) {
  const card = fromTemplate("#card");
  card.querySelector("a").href = `#${id}`;
  card.querySelector("img").src = `api/works/${id}/thumbnail`;
  card.querySelector("b").textContent = card.title = name;
  card.querySelector("time").textContent = new Date(1000 * time).toLocaleString(navigator.language, {
    dateStyle: "medium", timeStyle: "short",
  });
  card.querySelector("button").ariaLabel = `Delete the work on ${name}`;
  card.querySelector("button").addEventListener("click", () => {
    $("#confirm b").textContent = name;
    $("#confirm-delete").onclick = () =>
      working("Deleting…", async () => {
        await call(`works/${id}`, null, "DELETE");
        await showRecent();
      });
    $("#confirm").showModal();
  });
  return card;
}

// `first` is the work that the command named, if any.
export function connectPages(first) {
  const follow = () =>
    working("Opening…", async () => {
      report("");
      if (!location.hash && first) history.replaceState(null, "", `#${first}`);
      const id = location.hash.slice(1) || HOME;
      if (id === HOME) return showRecent();
      await goTo(encodeURIComponent(id)).catch(async (error) => {
        await showRecent();
        throw error;
      });
    });
  addEventListener("hashchange", follow);
  subscribe(showName);
  follow();
}
