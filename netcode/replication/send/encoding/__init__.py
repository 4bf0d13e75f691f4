"""Encodes cells as the blocks of either protocol, once for all of a sender's clients."""
