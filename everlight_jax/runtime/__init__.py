"""The pipeline on this machine: devices, compiled programs and photos made ready for them."""
