"""Combat: damage and healing, the players' attacks, projectiles, knockback and status effects."""
