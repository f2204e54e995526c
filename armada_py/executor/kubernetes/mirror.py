"""Keeping up with every object of a kind, by a list and then watches."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from armada_py import logs
from armada_py.errors import UnavailableError
from armada_py.executor.kubernetes.api import Api, RefusedError
from armada_py.executor.kubernetes.wire import Kind

_PAGE = 500
_RETRY_S = 1


class Mirror:
    def __init__(
        self, api: Api, kind: Kind, on_change: Callable[[Any, bool], None], on_listed: Callable[[set[str]], None]
    ) -> None:
        """`on_change` gets an object and whether it is gone. `on_listed` gets the UIDs that were in a list."""
        self.refusal = ""
        self._api = api
        self._kind = kind
        self._on_change = on_change
        self._on_listed = on_listed
        self._version = ""

    async def list(self) -> None:
        uids, token = set[str](), ""
        while True:
            page = await self._api.list(self._kind, "", {"limit": _PAGE, "continue": token})
            for each in page.items:
                uids.add(each.metadata.uid)
                self._on_change(each, False)
            if not (token := getattr(page.metadata, "continue")):
                break
        self._version = page.metadata.resourceVersion
        self._on_listed(uids)

    async def run(self) -> None:
        while True:
            again_s = time.monotonic() + _RETRY_S
            try:
                await (self._watch() if self._version else self.list())
            except UnavailableError:
                pass
            except RefusedError as error:
                self._refused(error)
            await asyncio.sleep(again_s - time.monotonic())

    async def _watch(self) -> None:
        async with contextlib.aclosing(self._api.watch(self._kind, self._version)) as events:
            async for change, each in events:
                self._version, self.refusal = each.metadata.resourceVersion, ""
                if change != "BOOKMARK":
                    self._on_change(each, change == "DELETED")

    def _refused(self, error: RefusedError) -> None:
        """What a watch has missed is never sent, deletions least of all. A timeout means a version from the future."""
        if error.status in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
            logs.info(f"listing {self._kind.plural} again", cause=str(error))
            self._version, self.refusal = "", ""
        elif not self.refusal:
            logs.warning(f"cannot watch {self._kind.plural}; trying until it works", cause=str(error))
            self.refusal = str(error)
