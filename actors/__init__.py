"""Rollouts and evaluation."""
