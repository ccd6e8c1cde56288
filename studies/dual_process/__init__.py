"""Habits and control from one MDL-C agent: the simulations of chapter 5 of Moskovitz (2024)."""
