// The map as the server would compose it, but with the lights as they are this instant.
precision highp float;

const float PI = 3.14159265;

in vec2 uv;
out vec4 pixel;

uniform sampler2D photo, sharp, blurred;
uniform vec2 canvas, frameSize;
uniform mat3 axes;  // The camera's right, up and forward.
uniform vec3 ambientLag;  // The change of the ambient gain since the maps were made.
uniform int lightCount;
uniform vec4 lobes[MAX_LIGHTS];  // Direction and bandwidth.
uniform vec3 fluxes[MAX_LIGHTS];

vec2 mapPosition(vec3 ray) {
  return vec2(atan(ray.x, -ray.z) / (2.0 * PI) + 0.5, acos(clamp(ray.y, -1.0, 1.0)) / PI);
}

// The lights' radiance, each widened by `blur` at constant flux.
vec3 lightsAlong(vec3 ray, float blur) {
  vec3 total = vec3(0);
  for (int i = 0; i < lightCount; i++) {
    float variance = lobes[i].w * lobes[i].w + blur * blur;
    vec3 chord = ray - lobes[i].xyz;
    float solidAngle = 2.0 * PI * variance * (1.0 - exp(-2.0 / variance));
    total += fluxes[i] * exp(-dot(chord, chord) / (2.0 * variance)) / solidAngle;
  }
  return total;
}

// `footprint` is the angle that one pixel spans.
vec3 mapAlong(vec3 ray, float footprint) {
  vec3 lights = lightsAlong(ray, footprint / 2.0);
  vec3 radiance = ambientLag * textureLod(sharp, mapPosition(ray), 0.0).rgb + lights;
  vec3 local = ray * axes;
  vec2 inFrame = local.xy / (local.z * frameSize);
  if (local.z <= 0.0 || max(abs(inFrame.x), abs(inFrame.y)) > 0.5) return radiance;
  float level = log2(footprint * float(textureSize(photo, 0).x) / frameSize.x);
  vec4 seen = textureLod(photo, 0.5 + vec2(1, -1) * inFrame, level);
  return mix(radiance, max(seen.rgb, lights), seen.a);
}

// Radiance above the knee approaches white without reaching it.
vec3 shoulder(vec3 radiance) {
  const float knee = 0.6;
  vec3 excess = max(radiance - knee, 0.0) / (1.0 - knee);
  return min(radiance, knee) + (1.0 - knee) * (1.0 - 1.0 / (1.0 + excess));
}

vec4 encoded(vec3 linear) {
  linear = clamp(linear, 0.0, 1.0);
  vec3 curved = 1.055 * pow(linear, vec3(1.0 / 2.4)) - 0.055;
  return vec4(mix(12.92 * linear, curved, step(0.0031308, linear)), 1);
}
