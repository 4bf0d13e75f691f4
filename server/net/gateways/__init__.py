"""The world's end of its gateways. Its work follows their number, and not their clients'."""
