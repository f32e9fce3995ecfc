// Keeps the work on the server's disk, and takes up what other tabs and programs have done to it.
import { get } from "./server.js";
import { Unreachable, inform, report, showResting, working } from "./status.js";
import { amend, edit, future, load, past, same, state, subscribe, work } from "./store.js";

const RETRY_MS = 2000;

// The newest revision that the server is known to hold, and its state.
let saved = null;
let [saving, retry] = [null, null];

const edits = ({ selected, ...rest }) => rest;
const isSaved = () => !saved || same(edits(state), edits(saved.state));
// Until the server has an edit, the browser holds it, in case the tab is closed or reloaded.
const pocket = (id) => `unsaved ${id}`;

// Both sides' changes to `base`. Where they clash ours stands, and theirs is one undo away.
function merged(base, ours, theirs) {
  if (same(ours, base)) return theirs;
  if (same(theirs, base)) return ours;
  const versions = [base, ours, theirs];
  if (!versions.every((each) => each && typeof each === "object" && each.length === ours.length)) return ours;
  const member = (key) => merged(base[key], ours[key], theirs[key]);
  if (Array.isArray(ours)) return ours.map((_, index) => member(index));
  return Object.fromEntries(Object.keys({ ...theirs, ...ours }).map((key) => [key, member(key)]));
}

function takeUp(found, unsaved) {
  saved = { id: found.id, revision: found.revision, state: found.state };
  load(found);
  if (unsaved) edit(merged(unsaved.base, unsaved.state, state));
}

export async function openWork(id) {
  await saving;
  const found = await get(`works/${id}`);
  takeUp(found, JSON.parse(localStorage.getItem(pocket(id))));
  if (found.notice) inform(found.notice);
}

async function catchUp() {
  const before = saved;
  const found = await get(`works/${before.id}`);
  if (saved === before && found.revision !== before.revision) takeUp(found, { base: before.state, state });
}

async function saveAll() {
  while (!isSaved()) {
    const [before, sent] = [saved, state];
    try {
      const { id, revision } = before;
      const { notice } = await get(`works/${id}`, JSON.stringify({ revision, state, past, future }));
      if (saved === before) saved = { id, revision: revision + 1, state: sent };
      if (notice) report(notice);
    } catch (error) {
      if (error instanceof Unreachable) retry = setTimeout(() => amend({}), RETRY_MS);
      if (error.status !== 409) throw error;
      await catchUp();
    }
  }
}

function note() {
  if (isSaved()) localStorage.removeItem(pocket(work.id));
  else localStorage.setItem(pocket(work.id), JSON.stringify({ base: saved.state, state }));
  document.body.classList.toggle("unsaved", !isSaved());
  showResting(isSaved() ? "Saved" : "Not saved");
}

export function connectSaving() {
  subscribe(() => {
    note();
    if (saving || isSaved()) return;
    clearTimeout(retry);
    saving = working("Saving…", async () => {
      try {
        await saveAll();
      } finally {
        saving = null;
        note();
      }
    });
  });
  addEventListener("focus", () => saved && !saving && catchUp().catch(() => {}));
}
