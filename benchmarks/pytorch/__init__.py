"""The PyTorch baseline. It takes our parameters and imports nothing of the package."""
