"""Reading a request's body and query, or refusing it with the cause."""

from typing import TypeVar

from aiohttp import web
from pydantic import ValidationError

from hordegrid.server.refusals import refusal
from hordegrid.server.scenario import Section
from hordegrid.server.scenario_file import explain

_Model = TypeVar("_Model", bound=Section)


async def read_body(request: web.Request, model: type[_Model]) -> _Model:
    try:
        return model.model_validate_json((await request.read()).strip() or b"{}")
    except ValidationError as error:
        raise refusal(web.HTTPBadRequest, explain(error, model)) from None


def read_query(request: web.Request, model: type[_Model]) -> _Model:
    try:
        return model.model_validate(dict(request.query))
    except ValidationError as error:
        raise refusal(web.HTTPBadRequest, explain(error, model)) from None
