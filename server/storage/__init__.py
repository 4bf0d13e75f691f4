"""Saved players: `player.data`, in SQLite or PostgreSQL."""
