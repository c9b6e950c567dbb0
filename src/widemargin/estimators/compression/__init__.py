"""Replaces the support vectors of a fitted kernel machine with fewer."""
