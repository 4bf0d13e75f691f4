"""The netcode 1.02 standard: connect tokens, handshake and packet encryption."""
