// The photo with the grey, glossy and chrome balls, and their shadows. The eye is at the origin.

uniform vec3 centres[3], albedos;
uniform vec3 ambient[9];  // The residual's irradiance, as a quadratic in the normal.
uniform float radius, ground, showBalls, showGrid;

vec3 ambientOn(vec3 n) {
  vec3 total = ambient[0] + ambient[1] * n.x + ambient[2] * n.y + ambient[3] * n.z;
  total += ambient[4] * n.x * n.x + ambient[5] * n.y * n.y;
  return ambientLag * max(total + ambient[6] * n.x * n.y + ambient[7] * n.y * n.z + ambient[8] * n.z * n.x, 0.0);
}

// The clamped cosine, averaged over a lobe.
float softCosine(float cosine, float sigma) {
  float spread = min(1.6 * sigma, 1.0), variance = sigma * sigma;
  float wrapped = max(cosine + spread, 0.0);
  float narrow = cosine > spread ? cosine : wrapped * wrapped / (4.0 * spread);
  return mix(narrow, 0.25, variance / (variance + 0.85));
}

// The share of a lobe that a cap hides: a non-central chi-square, by Wilson and Hilferty's cube root.
float hidden(vec4 lobe, vec3 centre, float capArea, float blur) {
  float variance = lobe.w * lobe.w + blur * blur;
  vec3 chord = centre - lobe.xyz;
  float size = capArea / (PI * variance), mean = 2.0 + dot(chord, chord) / variance;
  float spread = 4.0 * (mean - 1.0) / (9.0 * mean * mean);
  float z = clamp((pow(size / mean, 1.0 / 3.0) - 1.0 + spread) / sqrt(spread), -5.0, 5.0);
  return min(0.5 + 0.5 * tanh(0.8 * z + 0.036 * z * z * z), size / 2.0);
}

// The irradiance at a point on ball `own`, or on the ground for −1; and what it would be unshaded.
vec3 irradiance(vec3 point, vec3 normal, int own, float footprint, out vec3 unshaded) {
  vec4 caps[3];
  float open = 1.0;
  for (int s = 0; s < 3; s++) {
    vec3 offset = centres[s] - point;
    float sine2 = s == own ? 1e-12 : min(radius * radius / dot(offset, offset), 1.0);
    caps[s] = vec4(normalize(offset), 2.0 * PI * sine2 / (1.0 + sqrt(1.0 - sine2)));
    open *= 1.0 - 0.85 * sine2 * max(dot(caps[s].xyz, normal), 0.0);
  }
  unshaded = ambientOn(normal);
  vec3 total = unshaded * open;
  for (int i = 0; i < lightCount; i++) {
    vec3 arriving = fluxes[i] * softCosine(dot(normal, lobes[i].xyz), lobes[i].w);
    unshaded += arriving;
    for (int s = 0; s < 3; s++) arriving *= 1.0 - hidden(lobes[i], caps[s].xyz, caps[s].w, footprint);
    total += arriving;
  }
  return total;
}

// What the balls leave of the light on the ground where a ray meets it.
vec3 groundShade(vec3 origin, vec3 ray, float footprint) {
  float reach = (ground - origin.y) / ray.y;
  if (ray.y >= 0.0 || reach <= 0.0) return vec3(1);
  vec3 unshaded, shaded = irradiance(origin + reach * ray, vec3(0, 1, 0), -1, footprint, unshaded);
  return (shaded + 1e-9) / (unshaded + 1e-9);
}

// The ground looks from a ball as it does from the eye, so that it reflects the photo.
vec3 seenFrom(vec3 origin, vec3 ray) {
  float reach = (ground - origin.y) / min(ray.y, -1e-6);
  return ray.y < 0.0 && reach > 0.0 ? normalize(origin + reach * ray) : ray;
}

// A ball squeezes the whole map into few pixels, so each takes several samples.
vec3 mirrorSees(vec3 point, vec3 ray, vec3 normal, float footprint) {
  float spread = footprint / max(-dot(ray, normal), 0.15);
  vec3 total = vec3(0);
  for (int i = 0; i < 8; i++) {
    vec2 offset = sqrt((float(i) + 0.5) / 8.0) * vec2(cos(2.4 * float(i)), sin(2.4 * float(i)));
    vec3 tilted = normalize(normal + 0.35 * spread * (axes * vec3(offset, 0)));
    total += mapAlong(seenFrom(point, reflect(ray, tilted)), footprint);
  }
  return total / 8.0;
}

vec3 ballColor(int index, vec3 point, vec3 ray, float footprint) {
  vec3 normal = normalize(point - centres[index]), mirrored = reflect(ray, normal), unshaded;
  vec3 shade = groundShade(point, mirrored, footprint);
  if (index == 2) return albedos[2] * shade * mirrorSees(point, ray, normal, footprint);
  vec3 diffuse = irradiance(point, normal, index, footprint, unshaded) / PI;
  // The ground beneath a ball is in its shadow, and sends little back.
  diffuse *= 1.0 - 0.55 * smoothstep(0.3, 1.0, -normal.y);
  if (index == 0) return albedos[0] * diffuse;
  float fresnel = 0.04 + 0.75 * pow(1.0 - clamp(-dot(ray, normal), 0.0, 1.0), 5.0);
  vec3 gloss = ambientLag * textureLod(blurred, mapPosition(seenFrom(point, mirrored)), 0.0).rgb;
  gloss += lightsAlong(mirrored, 0.08);
  return mix(albedos[1] * diffuse, gloss * shade, fresnel);
}

// Lines on a level plane, below the eye and above it.
float gridLines(vec3 ray) {
  vec2 cell = 2.0 * ray.xz / max(abs(ray.y), 1e-4), step = fwidth(cell);
  vec2 distance = abs(fract(cell + 0.5) - 0.5) / step;
  float fade = 1.0 - smoothstep(0.05, 0.3, max(step.x, step.y));
  return fade * (1.0 - min(min(distance.x, distance.y), 1.0)) * (ray.y < 0.0 ? 0.6 : 0.25);
}

void main() {
  vec3 ray = normalize(axes * vec3(vec2(uv.x - 0.5, 0.5 - uv.y) * frameSize, 1));
  float angle = frameSize.x / canvas.x;
  vec4 seen = texture(photo, uv);
  vec3 color = mix(textureLod(sharp, mapPosition(ray), 0.0).rgb, seen.rgb, seen.a);
  color = mix(color, vec3(1, 0.56, 0.05), showGrid * gridLines(ray));
  if (showBalls > 0.0) {
    color *= groundShade(vec3(0), ray, 0.5 * angle / radius);
    int nearest = -1;
    float cover = 0.0, depth = 0.0;
    for (int s = 0; s < 3; s++) {
      float along = dot(ray, centres[s]), miss = length(along * ray - centres[s]);
      float inside = clamp((radius - miss) / (angle * along) + 0.5, 0.0, 1.0);
      float hit = along - sqrt(max(radius * radius - miss * miss, 0.0));
      if (along > 0.0 && inside > 0.0 && (nearest < 0 || hit < depth)) {
        nearest = s, depth = hit, cover = max(cover, inside);
      }
    }
    if (nearest >= 0) {
      vec3 ball = ballColor(nearest, depth * ray, ray, 2.0 * angle * depth / radius);
      color = mix(color, shoulder(ball), cover);
    }
  }
  pixel = encoded(color);
}
