// Calls to the Python side, and how they show in the header.

import { $ } from "./dom.js";

const jobs = [];

export const settings = {};

export function report(message) {
  $("#error span").textContent = message;
  $("#error").hidden = !message;
}

function showJobs(whenIdle) {
  document.body.classList.toggle("busy", jobs.length > 0);
  $("#status").textContent = jobs.at(-1)?.label ?? whenIdle;
}

// Runs a job with its label in the header. A failure is reported, and gives undefined.
export async function working(label, work) {
  const job = { label };
  let outcome = "Up to date";
  jobs.push(job);
  showJobs();
  try {
    return await work();
  } catch (error) {
    outcome = "";
    report(error.message);
  } finally {
    jobs.splice(jobs.indexOf(job), 1);
    showJobs(outcome);
  }
}

export async function call(path, body) {
  const response = await fetch(`api/${path}`, body && { method: "POST", body }).catch(() => {
    throw new Error("The editor's server does not answer. Is `everlight serve` still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

// A state as a lights.json, which is all that the server needs beside the photo.
export const documentOf = ({ camera, seed, lights }) =>
  JSON.stringify({ version: 1, seed, camera, lights: lights.filter((light) => !light.off) });

export const ask = (state, what) => call(`photos/${state.photo.id}/${what}`, documentOf(state));

// The residual map as half floats, and a small copy of it as floats.
export async function fetchTexture(state) {
  const response = await ask(state, "texture");
  const [height, small] = JSON.parse(response.headers.get("X-Heights"));
  const bytes = await response.arrayBuffer();
  const blurred = new Float32Array(bytes, 0, 6 * small * small);
  return {
    blurred: { data: blurred, width: 2 * small, height: small },
    sharp: { data: new Uint16Array(bytes, blurred.byteLength), width: 2 * height, height },
  };
}

export async function download(state, options) {
  const response = await ask(state, `download?${new URLSearchParams(options)}`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = state.photo.name.replace(/\.\w+$/, "") + response.headers.get("X-Name-Ending");
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
