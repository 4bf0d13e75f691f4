"""What operators do to a running game: its commands, its own metrics, and reloading it."""
