"""The spatial index that the rules query."""
