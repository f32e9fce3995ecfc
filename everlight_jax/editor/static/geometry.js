// Directions, cameras and lights, in the conventions of the Python package: +X right, +Y up, −Z ahead.

export const RADIANS = Math.PI / 180;
export const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);
export const wrap = (degrees) => degrees - 360 * Math.round(degrees / 360);
export const scale = (vector, factor) => vector.map((value) => value * factor);
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const times = (a, b) => a.map((value, i) => value * b[i]);
export const minus = (a, b) => a.map((value, i) => value - b[i]);
export const sum = (...vectors) => vectors.reduce((a, b) => a.map((value, i) => value + b[i]));

export function direction(azimuth, elevation) {
  const [a, e] = [azimuth * RADIANS, elevation * RADIANS];
  return [Math.cos(e) * Math.sin(a), Math.sin(e), -Math.cos(e) * Math.cos(a)];
}

export const angles = ([x, y, z]) => [Math.atan2(x, -z) / RADIANS, Math.atan2(y, Math.hypot(x, z)) / RADIANS];

// The camera's axes, and the size of its frame at distance one.
export function frame({ fov_deg, pitch_deg, roll_deg, aspect }) {
  const [level, upright] = [[1, 0, 0], direction(0, pitch_deg + 90)];
  const [cosine, sine] = [Math.cos(roll_deg * RADIANS), Math.sin(roll_deg * RADIANS)];
  const width = 2 * Math.tan((fov_deg * RADIANS) / 2);
  return {
    right: sum(scale(level, cosine), scale(upright, -sine)),
    up: sum(scale(upright, cosine), scale(level, sine)),
    forward: direction(0, pitch_deg),
    width,
    height: width / aspect,
  };
}

// The point at depth one behind (u, v), which run rightwards and downwards from 0 to 1.
export const ray = ({ right, up, forward, width, height }, u, v) =>
  sum(forward, scale(right, (u - 0.5) * width), scale(up, (0.5 - v) * height));

// Where the frame shows a point, or null if it is behind the camera.
export function project({ right, up, forward, width, height }, point) {
  const depth = dot(point, forward);
  return depth > 0 ? [0.5 + dot(point, right) / depth / width, 0.5 - dot(point, up) / depth / height] : null;
}

export const luminance = (color) => dot(color, [0.2126, 0.7152, 0.0722]);
export const lobeSolidAngle = (sigma) => -2 * Math.PI * sigma ** 2 * Math.expm1(-2 / sigma ** 2);
export const flux = ({ color, sigma }) => scale(color, lobeSolidAngle(sigma));
export const strength = (light) => luminance(flux(light));
