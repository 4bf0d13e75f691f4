"""How the control plane says no."""

import json

from aiohttp import web


def refusal(kind: type[web.HTTPException], cause: str, **headers: str) -> web.HTTPException:
    return kind(text=json.dumps({"error": cause}), content_type="application/json", headers=headers)
