"""Frozen, published networks in Linen: DINOv2 and Inception."""
