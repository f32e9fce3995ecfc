// A canvas filled by one fragment shader, which is given the lights, the photo and the residual map.
import { direction, flux, frame } from "./geometry.js";
import { settings } from "./server.js";
import { ambientLag } from "./texture.js";

const VERTICES = `#version 300 es
out vec2 uv;
void main() {
  uv = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0;
  gl_Position = vec4(2.0 * uv.x - 1.0, 1.0 - 2.0 * uv.y, 0, 1);
}`;
const UNITS = ["photo", "sharp", "blurred"];

export async function createPainter(canvas, shader) {
  const gl = canvas.getContext("webgl2", { alpha: false, antialias: false, preserveDrawingBuffer: true });
  if (!gl) throw new Error("The editor needs WebGL 2. Turn on graphics acceleration in the browser.");
  // The edits are kept across a reload, which is the simplest way to get everything back.
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => location.reload());
  const parts = await Promise.all(["common.glsl", shader].map(async (name) => (await fetch(name)).text()));
  const program = link(gl, `#version 300 es\n#define MAX_LIGHTS ${settings.max_lights}\n${parts.join("\n")}`);
  const at = (name) => gl.getUniformLocation(program, name);

  UNITS.forEach((name, unit) => {
    gl.activeTexture(gl.TEXTURE0 + unit);
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.uniform1i(at(name), unit);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, name === "photo" ? gl.LINEAR_MIPMAP_LINEAR : gl.LINEAR);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_S, name === "photo" ? gl.CLAMP_TO_EDGE : gl.REPEAT);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
  });
  gl.pixelStorei(gl.UNPACK_ALIGNMENT, 2);
  // What the canvas shows, so that nothing is drawn twice.
  let painted = null;

  return {
    setPhoto(image) {
      gl.activeTexture(gl.TEXTURE0);
      gl.texImage2D(gl.TEXTURE_2D, 0, gl.SRGB8_ALPHA8, gl.RGBA, gl.UNSIGNED_BYTE, image);
      gl.generateMipmap(gl.TEXTURE_2D);
    },

    setTexture(maps) {
      painted = null;
      for (const [name, { data, width, height }] of Object.entries(maps)) {
        const type = data instanceof Float32Array ? gl.FLOAT : gl.HALF_FLOAT;
        gl.activeTexture(gl.TEXTURE0 + UNITS.indexOf(name));
        gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGB16F, width, height, 0, gl.RGB, type, data);
      }
    },

    // Each of `extra` is a number, or one or more three-vectors.
    paint(state, extra) {
      const size = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
      const lights = state.lights.filter((light) => !light.off);
      const wanted = JSON.stringify([size, lights, state.camera, ambientLag(), extra]);
      if (wanted === painted || size.includes(0)) return;
      painted = wanted;
      if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
      const { right, up, forward, width, height } = frame(state.camera);
      gl.viewport(0, 0, ...size);
      gl.uniform2f(at("canvas"), ...size);
      gl.uniform2f(at("frameSize"), width, height);
      gl.uniformMatrix3fv(at("axes"), false, [...right, ...up, ...forward]);
      gl.uniform3fv(at("ambientLag"), ambientLag());
      gl.uniform1i(at("lightCount"), lights.length);
      if (lights.length) {
        gl.uniform4fv(at("lobes"), lights.flatMap((l) => [...direction(l.azimuth_deg, l.elevation_deg), l.sigma]));
        gl.uniform3fv(at("fluxes"), lights.flatMap(flux));
      }
      for (const [name, value] of Object.entries(extra)) {
        if (Array.isArray(value)) gl.uniform3fv(at(name), value.flat());
        else gl.uniform1f(at(name), value);
      }
      gl.drawArrays(gl.TRIANGLES, 0, 3);
    },
  };
}

function link(gl, fragments) {
  const program = gl.createProgram();
  const shaders = [[gl.VERTEX_SHADER, VERTICES], [gl.FRAGMENT_SHADER, fragments]].map(([kind, source]) => {
    const shader = gl.createShader(kind);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
    return shader;
  });
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) {
    throw new Error(`This graphics driver refused a shader: ${gl.getShaderInfoLog(shaders[1])}`);
  }
  gl.useProgram(program);
  return program;
}

// Calls `draw` once before the next frame, however often it is asked.
export function eachFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}
