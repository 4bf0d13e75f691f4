"""Generating typed accessors for a game, in the languages of the other clients."""
