"""Datagrams over WebSockets: one binary message for each, at the server and in swarms."""
