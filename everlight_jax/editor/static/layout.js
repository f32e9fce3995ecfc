// How the window is shared between the photo and the panorama.
import { $, ARROWS, onDrag, percent } from "./dom.js";
import { clamp } from "./geometry.js";
import { state, subscribe } from "./store.js";

export function connectDivider() {
  const [main, divider] = [$("main"), $("#divider")];
  // An upright photo stands beside the panorama, and a wide one above it.
  const isPortrait = () => state.camera.aspect < 1;
  const side = () => (isPortrait() ? "offsetWidth" : "offsetHeight");
  const share = () => $("#photo-pane")[side()] / main[side()];
  function resize(wanted) {
    const allowed = clamp(wanted, 0.2, isPortrait() ? 0.55 : 0.8);
    main.style.setProperty("--split", percent(allowed));
    divider.ariaValueNow = Math.round(100 * allowed);
  }

  onDrag(divider, main, () => {
    const before = share();
    return (across, down) => resize(before + (isPortrait() ? across : down));
  });
  divider.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [right, up] = ARROWS[event.key];
    resize(share() + (right - up) / 25);
  });
  subscribe(() => {
    if (main.classList.contains("portrait") !== isPortrait()) main.style.removeProperty("--split");
    main.classList.toggle("portrait", isPortrait());
  });
}
