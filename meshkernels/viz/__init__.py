"""Rendering to images and windows, and charts."""
