// A scene lit and framed like the photo, from the scene.json beside this file.
import * as THREE from "three";
import { EXRLoader } from "three/addons/loaders/EXRLoader.js";
import { HDRLoader } from "three/addons/loaders/HDRLoader.js";

const SHADOW_CASTERS = 4;
const vector = (values) => new THREE.Vector3(...values);
const beside = (name) => new URL(name, import.meta.url).href;

export async function createScene() {
  const spec = await (await fetch(beside("scene.json"))).json();
  const renderer = new THREE.WebGLRenderer({ antialias: true, preserveDrawingBuffer: true });
  renderer.setSize(spec.camera.width, spec.camera.height, false);
  renderer.shadowMap.enabled = true;

  const scene = new THREE.Scene();
  const camera = createCamera(spec.camera);
  const [irradiance] = await Promise.all([addMap(scene, spec), addBackplate(scene, camera, spec)]);
  addLights(scene, spec, irradiance);
  addGround(scene, spec);
  for (const { material, centre, radius } of spec.spheres) {
    const [grey, metalness] = material === "mirror" ? [0.9, 1] : [0.6, 0];
    const color = new THREE.Color(grey, grey, grey);
    const sphere = new THREE.Mesh(
      new THREE.SphereGeometry(radius, 96, 48),
      new THREE.MeshStandardMaterial({ color, metalness, roughness: 1 - metalness }),
    );
    sphere.position.set(...centre);
    sphere.castShadow = true;
    scene.add(sphere);
  }
  return { renderer, scene, camera };
}

function createCamera({ fov_deg, width, height, position, right, up, forward }) {
  // three.js measures the field of view vertically.
  const halfHeight = (Math.tan((fov_deg * Math.PI) / 360) * height) / width;
  const fov = (Math.atan(halfHeight) * 360) / Math.PI;
  const camera = new THREE.PerspectiveCamera(fov, width / height, position[1] / 20, position[1] * 1000);
  const axes = new THREE.Matrix4().makeBasis(vector(right), vector(up), vector(forward).negate());
  camera.quaternion.setFromRotationMatrix(axes);
  camera.position.set(...position);
  return camera;
}

// Returns the map's irradiance on the ground, summed over the channels.
async function addMap(scene, spec) {
  const loader = spec.map.endsWith(".hdr") ? new HDRLoader() : new EXRLoader();
  const map = await loader.setDataType(THREE.FloatType).loadAsync(beside(spec.map));
  map.mapping = THREE.EquirectangularReflectionMapping;

  // three.js filters the map in half floats, which a sun overflows: dim it, and brighten it after.
  const { data, width, height } = map.image;
  const gain = Math.max(1, data.reduce((a, b) => Math.max(a, b)) / 16384);
  let irradiance = 0;
  for (let row = 0; row < height; row++) {
    const polar = (Math.PI * (map.flipY ? row + 0.5 : height - row - 0.5)) / height;
    const weight = Math.max(Math.cos(polar), 0) * Math.sin(polar) * (Math.PI / height) ** 2;
    for (let index = 4 * row * width; index < 4 * (row + 1) * width; index++) {
      if (index % 4 === 3) continue;
      irradiance += data[index] * weight;
      data[index] /= gain;
    }
  }
  scene.background = scene.environment = map;
  scene.backgroundIntensity = scene.environmentIntensity = gain;
  // three.js puts a map's centre at +X.
  scene.backgroundRotation.y = scene.environmentRotation.y = Math.PI / 2;
  return irradiance;
}

// The photo stands far away, where the camera saw it.
async function addBackplate(scene, camera, spec) {
  const map = await new THREE.TextureLoader().loadAsync(beside(spec.backplate));
  map.colorSpace = THREE.SRGBColorSpace;
  const distance = camera.far / 2;
  const plate = new THREE.Mesh(
    new THREE.PlaneGeometry(...camera.getViewSize(distance, new THREE.Vector2())),
    new THREE.MeshBasicMaterial({ map, transparent: true, toneMapped: false, depthWrite: false }),
  );
  Object.assign(plate, { name: "Backplate", renderOrder: -1 });
  plate.position.copy(camera.position);
  plate.quaternion.copy(camera.quaternion);
  scene.add(plate.translateZ(-distance));
}

// A map casts no shadows in three.js. So when it holds the lights, dark lamps cast them instead.
function addLights(scene, spec, mapIrradiance) {
  const onGround = spec.lights.map(
    ({ irradiance: [r, g, b], centre }) => (r + g + b) * Math.max(centre[1], 0),
  );
  const lampIrradiance = spec.map_holds_lights ? 0 : onGround.reduce((a, b) => a + b, 0);
  const casters = onGround.toSorted((a, b) => b - a).slice(0, SHADOW_CASTERS);
  const reach = 10 * spec.focus.radius;
  spec.lights.forEach(({ irradiance, centre, diameter }, index) => {
    const peak = Math.max(...irradiance);
    const color = new THREE.Color(...irradiance.map((channel) => channel / peak));
    const lamp = new THREE.DirectionalLight(color, spec.map_holds_lights ? 0 : peak);
    lamp.name = `Light ${index}`;
    lamp.target.position.set(...spec.focus.position);
    lamp.position.copy(lamp.target.position).addScaledVector(vector(centre), 2 * reach);
    lamp.castShadow = onGround[index] > 0 && casters.includes(onGround[index]);
    const frustum = { left: -reach, right: reach, bottom: -reach, top: reach, near: 0, far: 8 * reach };
    Object.assign(lamp.shadow.camera, frustum);
    lamp.shadow.mapSize.set(1024, 1024);
    lamp.shadow.radius = Math.min(1 + 30 * diameter, 24);
    // Shadows blend in sRGB, so the share of light that is left is encoded likewise.
    const share = Math.min(onGround[index] / (mapIrradiance + lampIrradiance), 1);
    lamp.shadow.intensity = 1 - (1 - share) ** (1 / 2.2);
    scene.add(lamp, lamp.target);
  });
}

function addGround(scene, spec) {
  const size = 400 * spec.camera.position[1];
  const ground = new THREE.Mesh(new THREE.PlaneGeometry(size, size), new THREE.ShadowMaterial());
  Object.assign(ground, { name: "Ground", receiveShadow: true });
  scene.add(ground.rotateX(-Math.PI / 2));
}
