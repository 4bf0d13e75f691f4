"""The image's health check: status 0 if the server in this container is ticking."""

import os
import sys
from http.client import HTTPConnection, HTTPException

host = os.getenv("HORDEGRID_HTTP_HOST", "").strip("[]")
host = "127.0.0.1" if host in ("", "0.0.0.0", "::") else host
connection = HTTPConnection(host, int(os.getenv("HORDEGRID_HTTP_PORT") or 8080), timeout=3)
try:
    connection.request("GET", "/readyz")
    response = connection.getresponse()
    sys.exit(0 if response.status == 200 else response.read().decode())
except (OSError, HTTPException) as error:
    sys.exit(f"the server does not answer: {error}")
