"""A gateway: a frontend whose world is in another process."""
