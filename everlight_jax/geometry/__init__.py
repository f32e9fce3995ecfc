"""The sphere, the camera and the warps between them. Pure JAX."""
