// What is being edited, and its history.
//
// A state is { photo, camera, seed, lights, selected, estimated } and is never changed in place.
// A light is as in lights.json, perhaps with `off`. `estimated` is the camera for which the lights
// were estimated, or false once they have been edited.

const HISTORY = 500;
// Key presses and wheel steps closer together than this undo as one.
const RUN_MS = 700;

const listeners = [];
let [past, future] = [[], []];
let run = {};

export let state = null;
export const canUndo = () => past.length > 0;
export const canRedo = () => future.length > 0;
export const subscribe = (listener) => listeners.push(listener);

// Changes with the same `gesture` make one step of the history, until `endGesture` or a pause.
export function edit(changes, gesture = null) {
  const next = { ...state, ...changes };
  if (JSON.stringify(next) === JSON.stringify(state)) return;
  const continues = gesture && gesture === run.gesture && (run.held || performance.now() - run.time < RUN_MS);
  if (state && !continues) past = [...past.slice(-HISTORY), state];
  future = [];
  run = { ...run, gesture, time: performance.now() };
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
  show(from.pop());
}

function show(next) {
  state = next;
  for (const listener of listeners) listener(state);
}
