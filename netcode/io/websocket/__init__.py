"""Datagrams over WebSockets: one binary message for each, at the server and in swarms."""

FIRST_PORT = 1 << 16
"""At a server, socket i has the port FIRST_PORT + i, which no UDP datagram can claim."""
WEB_URL_HEADER = "Hordegrid-Web-Url"
"""In the control plane's answer, it gives the URL that goes with a browser's token."""
