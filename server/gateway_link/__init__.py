"""The link between a world and its gateways: its messages, and its sockets."""
