"""Decodes the state packets of either protocol, into one form."""
