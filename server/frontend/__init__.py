"""The work that is done for each client, without any I/O: its session, messages, terrain and
state packets. It runs in the world's process, and in every gateway.
"""
