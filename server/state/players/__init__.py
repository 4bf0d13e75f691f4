"""The players: their slots and tables, what a game can do with one, and their messages."""
