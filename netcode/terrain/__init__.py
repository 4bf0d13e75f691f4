"""Terrain in chunks: their format, and both ends of streaming them."""
