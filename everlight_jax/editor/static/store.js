// What is being edited, and its history.
//
// A state is as editor/state.py describes it, and is never changed in place. It also has
// `selected`: a light's number, "ambient" or "scene".

const HISTORY = 200;
// Key presses and wheel steps closer together than this undo as one.
const RUN_MS = 700;

const [listeners, editListeners] = [[], []];
let run = {};

// The photo's id, name and first state, and what else the server said of it.
export let work = null;
export let state = null;
export let [past, future] = [[], []];
export const subscribe = (listener) => listeners.push(listener);
export const onEdit = (listener) => editListeners.push(listener);
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export function load(loaded) {
  ({ past, future } = work = loaded);
  endGesture();
  show(loaded.state);
}

// Changes with the same `gesture` make one step of the history, until `endGesture` or a pause.
export function edit(changes, gesture = null) {
  const next = { ...state, ...changes };
  if (same(next, state)) return;
  const continues = gesture && gesture === run.gesture && (run.held || performance.now() - run.time < RUN_MS);
  if (!continues) past = [...past.slice(1 - HISTORY), state];
  future = [];
  run = { ...run, gesture, time: performance.now() };
  for (const listener of editListeners) listener();
  show(next);
}

// A change that is no step of its own, such as the selection.
export const amend = (changes) => show({ ...state, ...changes });
export const beginGesture = () => (run = { held: true });
export const endGesture = () => (run = {});
export const undo = () => travel(past, future);
export const redo = () => travel(future, past);

function travel(from, to) {
  if (!from.length) return;
  endGesture();
  to.push(state);
  for (const listener of editListeners) listener();
  show(from.pop());
}

function show(next) {
  const isValid = typeof next.selected === "string" || next.lights[next.selected];
  state = isValid ? next : { ...next, selected: next.lights.length ? 0 : "ambient" };
  for (const listener of listeners) listener(state);
}
