// Linear colours as hex codes and as temperatures.
import { clamp, scale, sum } from "./geometry.js";
import { settings } from "./server.js";

const encode = (x) => (x <= 0.0031308 ? 12.92 * x : 1.055 * x ** (1 / 2.4) - 0.055);
const decode = (x) => (x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4);

// A colour's hue at full brightness, as #rrggbb.
export function hexFromColor(color) {
  const bytes = color.map((value) => Math.round(255 * encode(value / (Math.max(...color) || 1))));
  return `#${bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

export const colorFromHex = (hex) => hex.match(/\w\w/g).map((pair) => decode(parseInt(pair, 16) / 255));

// The two black bodies of the server's table between which a rising `measure` reaches `value`.
function between(measure, value) {
  const bodies = settings.black_bodies;
  const index = clamp(bodies.findLastIndex((body) => measure(body) <= value), 0, bodies.length - 2);
  const [below, above] = bodies.slice(index, index + 2);
  return { below, above, share: clamp((value - measure(below)) / (measure(above) - measure(below)), 0, 1) };
}

// It rises with the temperature even under 1900 K, where there is no blue left.
const coolness = ([red, green, blue]) => (blue - red) / (red + green + blue || 1);

export function colorFromKelvin(kelvin) {
  const { below, above, share } = between((body) => body.kelvin, kelvin);
  const unit = ({ color }, weight) => scale(color, weight / (color[0] + color[1] + color[2]));
  return sum(unit(below, 1 - share), unit(above, share));
}

export function kelvinFromColor(color) {
  const { below, above, share } = between((body) => coolness(body.color), coolness(color));
  return below.kelvin + share * (above.kelvin - below.kelvin);
}
