"""How `base` turns its networks' outputs into lights and surroundings."""
