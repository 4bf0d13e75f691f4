"""The public port for browsers: the WebSocket, a game's files and guest tokens."""
