"""Torch modules and acting policies."""
