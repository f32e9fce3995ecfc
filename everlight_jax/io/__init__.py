"""Reading and writing photos, HDR images, lights and weights."""
