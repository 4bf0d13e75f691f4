"""A gateway's mirror of the published frame: the cells that its clients watch, and their views."""
