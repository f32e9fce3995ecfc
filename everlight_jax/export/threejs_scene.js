// A scene lit and framed like the photo, from the scene.json beside this file.
import * as THREE from "three";
import { EXRLoader } from "three/addons/loaders/EXRLoader.js";
import { HDRLoader } from "three/addons/loaders/HDRLoader.js";

const SHADOW_CASTERS = 4;
// The share of an even sky that a ball hides near its foot. The shadow's blur fades it outwards.
const CONTACT = 0.9;
const vector = (values) => new THREE.Vector3(...values);
const beside = (name) => new URL(name, import.meta.url).href;

export async function createScene() {
  const spec = await (await fetch(beside("scene.json"))).json();
  const renderer = new THREE.WebGLRenderer({ antialias: true, preserveDrawingBuffer: true });
  renderer.setSize(spec.camera.width, spec.camera.height, false);
  renderer.shadowMap.enabled = true;

  const scene = new THREE.Scene();
  const camera = createCamera(spec.camera);
  const [, , albedo] = await Promise.all([
    addMap(scene, spec),
    addBackplate(scene, camera, spec),
    loadPicture("ground.png"),
  ]);
  addLights(scene, spec);
  addGround(scene, spec, albedo);
  const balls = spec.spheres.map((sphere) => addBall(scene, sphere));
  for (const ball of balls) if (ball.material.metalness) reflectGround(renderer, scene, camera, ball);
  return { renderer, scene, camera };
}

// A map lies at infinity. This gives an object the view from its own place instead, in which the
// ground wears the photo and the shadows. Call it again when things have moved.
export function reflectGround(renderer, scene, camera, object) {
  const target = new THREE.WebGLCubeRenderTarget(256, { type: THREE.HalfFloatType });
  const probe = new THREE.CubeCamera(camera.near / 10, camera.far, target);
  object.getWorldPosition(probe.position);
  const [ground, plate] = ["Reflected ground", "Backplate"].map((name) => scene.getObjectByName(name));
  [ground.visible, plate.visible] = [true, false];
  // The object still casts its shadow, and the probe inside it sees through its back faces.
  probe.update(renderer, scene);
  [ground.visible, plate.visible] = [false, true];
  object.material.envMap = target.texture;
}

function addBall(scene, { name, centre, radius, albedo, metallic, roughness }) {
  const color = new THREE.Color(albedo, albedo, albedo);
  const finish = { color, metalness: metallic, roughness, specularIntensity: roughness === 1 ? 0 : 1 };
  const ball = new THREE.Mesh(new THREE.SphereGeometry(radius, 96, 48), new THREE.MeshPhysicalMaterial(finish));
  Object.assign(ball, { name: `${name} ball`, castShadow: true });
  ball.position.set(...centre);
  scene.add(ball);
  return ball;
}

async function loadPicture(name) {
  if (name.endsWith(".exr")) return new EXRLoader().loadAsync(beside(name));
  const picture = await new THREE.TextureLoader().loadAsync(beside(name));
  return Object.assign(picture, { colorSpace: THREE.SRGBColorSpace });
}

function createCamera({ fov_deg, width, height, position, right, up, forward, near, far }) {
  // three.js measures the field of view vertically.
  const halfHeight = (Math.tan((fov_deg * Math.PI) / 360) * height) / width;
  const fov = (Math.atan(halfHeight) * 360) / Math.PI;
  const camera = new THREE.PerspectiveCamera(fov, width / height, near, far);
  const axes = new THREE.Matrix4().makeBasis(vector(right), vector(up), vector(forward).negate());
  camera.quaternion.setFromRotationMatrix(axes);
  camera.position.set(...position);
  return camera;
}

async function addMap(scene, spec) {
  const loader = spec.map.endsWith(".hdr") ? new HDRLoader() : new EXRLoader();
  const map = await loader.setDataType(THREE.FloatType).loadAsync(beside(spec.map));
  map.mapping = THREE.EquirectangularReflectionMapping;

  // three.js filters the map in half floats, which a sun overflows: dim it, and brighten it after.
  const { data } = map.image;
  const gain = Math.max(1, data.reduce((a, b) => Math.max(a, b)) / 16384);
  for (let index = 0; index < data.length; index++) if (index % 4 !== 3) data[index] /= gain;
  scene.background = scene.environment = map;
  scene.backgroundIntensity = scene.environmentIntensity = gain;
  // three.js puts a map's centre at +X.
  scene.backgroundRotation.y = scene.environmentRotation.y = Math.PI / 2;
}

// The photo stands far away, where the camera saw it.
async function addBackplate(scene, camera, spec) {
  const map = await loadPicture(spec.backplate);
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
function addLights(scene, spec) {
  const onGround = spec.lights.map(
    ({ irradiance: [r, g, b], centre }) => (r + g + b) * Math.max(centre[1], 0),
  );
  const total = spec.ground.irradiance.reduce((a, b) => a + b);
  const casters = onGround.toSorted((a, b) => b - a).slice(0, SHADOW_CASTERS);
  let ambient = 1;
  spec.lights.forEach(({ irradiance, centre, diameter }, index) => {
    const peak = Math.max(...irradiance);
    const share = casters.includes(onGround[index]) ? Math.min(onGround[index] / total, 1) : 0;
    const lamp = addLamp(scene, spec.focus, `Light ${index}`, centre, diameter, share);
    lamp.color.setRGB(...irradiance.map((channel) => channel / peak));
    lamp.intensity = spec.map_holds_lights ? 0 : peak;
    ambient -= share;
  });
  // Without it, objects in soft light would seem to float.
  addLamp(scene, spec.focus, "Contact shadow", [0, 1, 0], Math.PI, CONTACT * Math.max(ambient, 0));
}

// A dark lamp, whose shadow takes this share of the light off the ground.
function addLamp(scene, focus, name, direction, diameter, share) {
  const lamp = Object.assign(new THREE.DirectionalLight(), { name, intensity: 0, castShadow: share > 0 });
  const reach = 10 * focus.radius;
  lamp.target.position.set(...focus.position);
  lamp.position.copy(lamp.target.position).addScaledVector(vector(direction), 2 * reach);
  const frustum = { left: -reach, right: reach, bottom: -reach, top: reach, near: 0, far: 8 * reach };
  Object.assign(lamp.shadow.camera, frustum);
  lamp.shadow.mapSize.set(1024, 1024);
  lamp.shadow.radius = Math.min(1 + 30 * diameter, 24);
  // Shadows blend in sRGB, so the share of light that is left is encoded likewise.
  lamp.shadow.intensity = 1 - (1 - share) ** (1 / 2.2);
  scene.add(lamp, lamp.target);
  return lamp;
}

function addGround(scene, spec, albedo) {
  const addPlane = (reach, material, settings) => {
    const plane = new THREE.Mesh(new THREE.PlaneGeometry(2 * reach, 2 * reach), material);
    scene.add(Object.assign(plane, settings).rotateX(-Math.PI / 2));
  };
  const color = new THREE.Color(...spec.ground.irradiance).multiplyScalar(1 / Math.PI);
  // It writes no depth, so that the shadows, which are drawn later in the same plane, lie on it.
  const photo = new THREE.MeshBasicMaterial({ map: albedo, color, depthWrite: false });
  addPlane(spec.ground.reach, photo, { name: "Reflected ground", visible: false, renderOrder: -1 });
  addPlane(spec.camera.far / 5, new THREE.ShadowMaterial(), { name: "Ground", receiveShadow: true });
}
