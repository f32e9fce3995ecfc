// Calls to the Python side.
import { Unreachable } from "./status.js";
import { state, work } from "./store.js";

export const settings = {};

export async function call(path, body, method = body ? "POST" : "GET") {
  const response = await fetch(`api/${path}`, { method, body }).catch(() => {
    throw new Unreachable("The editor's server does not answer. Start `everlight serve` again: your edits wait here.");
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const get = async (path, body) => (await call(path, body)).json();

export function upload(path, name, body, extra = []) {
  if (body.size > settings.max_upload) throw new Error(`${name}: ${settings.too_large}`);
  return get(`${path}?${new URLSearchParams([["name", name], ...extra])}`, body);
}

// A question about the photo as it is now.
export const ask = (what, details) => call(`works/${work.id}/${what}`, JSON.stringify({ state, ...details }));

// Gives the answer to `use`, unless another photo has been opened meanwhile.
export async function askThen(what, details, use) {
  const { id } = work;
  const answer = await (await ask(what, details)).json();
  if (work.id === id) use(answer);
}
