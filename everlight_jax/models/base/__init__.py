"""What `base` adds to the paper's networks."""
