"""Runs inside Blender: opens an export as users do, and renders what a test asks for."""

import json
import math
import runpy
import sys

import bpy
from mathutils import Matrix, Vector

folder, request = sys.argv[-2], json.loads(sys.argv[-1])
if "working_space" in request:
    bpy.ops.wm.set_working_color_space(working_space=request["working_space"])
runpy.run_path(f"{folder}/scene.py", run_name="__main__")
scene = bpy.context.scene
# Blender's own choice of 4096 takes longer than these renders do.
scene.world.cycles.sampling_method, scene.world.cycles.sample_map_resolution = "MANUAL", 1024
if "deliver" in request:
    scene.cycles.samples = request["samples"]
    scene.render.resolution_percentage = request.get("percentage", 100)
    bpy.ops.render.render(write_still=True)
scene.render.image_settings.file_format = "OPEN_EXR"
scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
scene.cycles.filter_width, scene.cycles.samples = 1.0, request["samples"]
scene.render.use_persistent_data = True
camera = scene.camera


def render(index):
    scene.render.filepath = f"{folder}/probe{index}.exr"
    bpy.ops.render.render(write_still=True)


start = camera.rotation_euler.to_matrix()
for index, (axis, degrees) in enumerate(request.get("turns", [])):
    camera.rotation_euler = (start @ Matrix.Rotation(math.radians(degrees), 3, axis)).to_euler()
    render(index)

if "normals" in request:
    # Only from the photo's eye does the ground look as the map does.
    bpy.ops.mesh.primitive_plane_add(size=0.2, location=camera.location)
    plane, white = bpy.context.object, bpy.data.materials.new("White")
    white.use_nodes = True
    nodes = white.node_tree.nodes
    diffuse = nodes.new("ShaderNodeBsdfDiffuse")
    diffuse.inputs[0].default_value = 1, 1, 1, 1
    white.node_tree.links.new(diffuse.outputs[0], nodes["Material Output"].inputs[0])
    plane.data.materials.append(white)
    scene.render.resolution_x = scene.render.resolution_y = 16
    for index, (x, y, z) in enumerate(request["normals"]):
        normal = Vector((x, -z, y))
        plane.rotation_euler = camera.rotation_euler = normal.to_track_quat("Z", "Y").to_euler()
        camera.location = plane.location + normal / 10
        render(index)
