// What the editor is doing, in the header, and what it has to say, in the footer.
import { $ } from "./dom.js";
import { onEdit } from "./store.js";

export class Unreachable extends Error {}

const jobs = [];
// The job whose success would end the trouble that is shown.
let source = null;

export function report(message, from = null, kind = "error") {
  source = from;
  $("#message span").textContent = message;
  $("#message").hidden = !message;
  $("#message").className = kind;
}

export const inform = (message) => report(message, null, "notice");

export function showResting(text) {
  $("#status").dataset.resting = text;
  showJobs();
}

function showJobs() {
  document.body.classList.toggle("busy", jobs.length > 0);
  $("#status").textContent = jobs[0]?.label ?? $("#status").dataset.resting ?? "";
}

// Runs a job with its label in the header. A failure is reported, and gives undefined.
export async function working(label, work) {
  const job = { label };
  jobs.push(job);
  showJobs();
  try {
    const outcome = await work();
    if (source === label || source === Unreachable) report("");
    return outcome;
  } catch (error) {
    report(error.message, error instanceof Unreachable ? Unreachable : label);
  } finally {
    jobs.splice(jobs.indexOf(job), 1);
    showJobs();
  }
}

onEdit(() => source === Unreachable || report(""));
$("#message button").addEventListener("click", () => report(""));
