"""Training data: stored panoramas, their batches, and the views cut from them."""
