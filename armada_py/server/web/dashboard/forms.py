"""What a browser posts."""

from urllib.parse import parse_qs

from starlette.requests import Request

from armada_py.server.web.bodies import read_body


class Form:
    def __init__(self, values: dict[str, list[str]]) -> None:
        self._values = values

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def one(self, name: str) -> str:
        return next(iter(self.all(name)), "")


async def read_form(request: Request, most_bytes: int) -> Form:
    body = await read_body(request, most_bytes, f"a form can have {most_bytes:,} bytes, and this one has more")
    return Form(parse_qs(body.decode(errors="replace")))
