"""The world on a map: its walls, and how monsters find their way round them."""
