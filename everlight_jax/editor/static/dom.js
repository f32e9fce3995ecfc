// What the panes share. A stage's coordinates are u rightwards and v downwards, from 0 to 1.
import { beginGesture, endGesture } from "./store.js";

export const $ = (selector) => document.querySelector(selector);
export const fromTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);
export const onClick = (selector, action) => $(selector).addEventListener("click", () => action());

// A number that is half typed belongs to what has been selected until now.
export const finishTyping = () => document.activeElement.matches("[data-typing]") && document.activeElement.blur();

export function position(stage, { clientX, clientY }) {
  const { left, top, width, height } = stage.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height];
}

// `start` is called on a press, and returns what to do with the distance moved since, if anything.
export function onDrag(element, stage, start, finish = () => {}) {
  element.addEventListener("pointerdown", (press) => {
    if (press.button !== 0) return;
    if (document.activeElement !== element) document.activeElement.blur();
    const [u, v] = position(stage, press);
    const [follow, drag] = [start(press), new AbortController()];
    if (!follow) return;
    const listen = (type, listener) => element.addEventListener(type, listener, { signal: drag.signal });
    let moved = false;
    beginGesture();
    element.setPointerCapture(press.pointerId);
    listen("pointermove", (event) => {
      // A click that only selects should not move anything.
      moved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > 2;
      const [across, down] = position(stage, event);
      if (moved) follow(across - u, down - v);
    });
    listen("lostpointercapture", () => {
      drag.abort();
      endGesture();
      finish();
    });
  });
}

export const percent = (share) => `${100 * share}%`;

// Gives `parent` exactly `count` children, keeping those it has, and with them the focus.
export function keepChildren(parent, count, create) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(create(parent.children.length));
  return [...parent.children];
}

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
