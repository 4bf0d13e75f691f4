"""Both ends of replication. docs/protocol.md gives the bytes."""
