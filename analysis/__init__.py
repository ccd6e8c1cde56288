"""Measurements made from run directories alone."""
