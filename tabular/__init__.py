"""Finite MDPs in NumPy: exact answers to hold learned ones against."""

from habitus.tabular._representations import lambda_representation

__all__ = ["lambda_representation"]
