"""Solvers for large sparse saddle-point systems."""
