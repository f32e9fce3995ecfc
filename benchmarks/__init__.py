"""Speed, side by side with PyTorch. See docs/speed.md."""
