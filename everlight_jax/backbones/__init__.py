"""Frozen, published networks in Linen: DINOv2, ResNet and Inception."""
