"""The gateways that a server starts for itself, on its own machine or on a Ray cluster."""
