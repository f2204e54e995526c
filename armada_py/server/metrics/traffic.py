"""The calls that have come through the gate."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from grpc import StatusCode

from armada_py.api.statuses import code_for
from armada_py.errors import ArmadaError
from armada_py.histogram import Histogram


class Traffic:
    """A call is named by the class of its request, so no caller can add a name."""

    def __init__(self) -> None:
        self.ended: Counter[tuple[str, StatusCode]] = Counter()
        self.durations: dict[str, Histogram] = defaultdict(Histogram)
        self.open_streams = 0
        self.wrong_credentials = 0

    @contextlib.contextmanager
    def counting(self, request: object, *, is_stream: bool = False) -> Iterator[None]:
        name, code, began_s = type(request).__name__, StatusCode.CANCELLED, time.perf_counter()
        self.open_streams += is_stream
        try:
            yield
            code = StatusCode.OK
        except Exception as error:
            code = code_for(error) if isinstance(error, ArmadaError) else StatusCode.UNKNOWN
            raise
        finally:
            self.open_streams -= is_stream
            self.ended[name, code] += 1
            if not is_stream:
                self.durations[name].add(time.perf_counter() - began_s)
