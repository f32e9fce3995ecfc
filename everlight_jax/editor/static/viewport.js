// The photo pane's picture. What can be dragged and clicked on it is in balls, horizon and tools.
import { connectBalls, layout } from "./balls.js";
import { $ } from "./dom.js";
import { direction } from "./geometry.js";
import { connectHorizon } from "./horizon.js";
import { createPainter, eachFrame } from "./painter.js";
import { settings } from "./server.js";
import { amend, state, subscribe } from "./store.js";
import { connectTools } from "./tools.js";

const stage = $("#viewport");

export async function createViewport() {
  const painter = await createPainter($("#viewport > canvas"), "viewport.glsl");
  let ambient = Array(9).fill([0, 0, 0]);
  const repaint = eachFrame(() => {
    if (!state) return;
    const { centres, radius, ground } = layout();
    const showGrid = $("#show-grid").checked || stage.matches(".levelling") || Boolean($("#camera [type=range]:active"));
    // While points are being marked, the balls would only hide them.
    const showBalls = $("#show-balls").checked && !stage.matches(".marking");
    painter.paint(state, { centres, radius, ground, albedos: settings.albedos, ambient, showGrid, showBalls });
  });
  new ResizeObserver(repaint).observe(stage);
  subscribe(repaint);
  subscribe(() => stage.style.setProperty("--aspect", state.camera.aspect));
  $("#photo-pane .bar").addEventListener("change", () => amend({}));
  $("#camera").addEventListener("pointerup", repaint);
  connectBalls();
  connectHorizon();
  const magnify = connectTools();

  return {
    setPhoto(image) {
      painter.setPhoto(image);
      magnify(image);
    },
    setTexture(maps) {
      painter.setTexture(maps);
      ambient = irradianceOf(maps.blurred);
    },
  };
}

// The clamped cosine is close to 3/32 + c/2 + 15c²/32 (Ramamoorthi and Hanrahan 2001), so that
// irradiance is a quadratic in the normal. Its z² term is folded into the others.
function irradianceOf({ data, width, height }) {
  const terms = Array.from({ length: 9 }, () => [0, 0, 0]);
  const k = 15 / 32;
  for (let texel = 0; texel < width * height; texel++) {
    const [column, row] = [(texel % width) + 0.5, Math.floor(texel / width) + 0.5];
    const [x, y, z] = direction((360 * column) / width - 180, 90 - (180 * row) / height);
    const solidAngle = Math.hypot(x, z) * (Math.PI / height) ** 2;
    const squares = [k * (x * x - z * z), k * (y * y - z * z), 2 * k * x * y, 2 * k * y * z, 2 * k * z * x];
    [3 / 32 + k * z * z, x / 2, y / 2, z / 2, ...squares].forEach((weight, term) => {
      for (let channel = 0; channel < 3; channel++) terms[term][channel] += weight * solidAngle * data[3 * texel + channel];
    });
  }
  return terms;
}
