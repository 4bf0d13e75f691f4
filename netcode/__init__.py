"""Transport, wire format, both ends of replication, and link impairment."""
