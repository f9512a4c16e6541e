"""Lanczos, s_min and the ν-target rule."""
