"""The world, its rules, the tick loop and the HTTP control plane."""
