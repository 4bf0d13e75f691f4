"""Seeded link impairment, spelled as for `tc netem`."""
