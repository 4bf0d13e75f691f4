"""hordegrid: an authoritative multiplayer simulation server."""
