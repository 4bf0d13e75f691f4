"""The client, the bot swarm and the fidelity audit."""
