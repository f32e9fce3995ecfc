uniform float gain;

void main() {
  float azimuth = 2.0 * PI * (uv.x - 0.5), polar = PI * uv.y;
  vec3 ray = vec3(sin(polar) * sin(azimuth), cos(polar), -sin(polar) * cos(azimuth));
  pixel = encoded(shoulder(gain * mapAlong(ray, PI / canvas.y)));
}
