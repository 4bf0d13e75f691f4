"""The grid hash and its queries. Knows nothing of games or networks."""
