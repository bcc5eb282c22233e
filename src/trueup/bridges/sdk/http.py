"""Helpers for a system that is reached with aiohttp."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import aiohttp
import orjson

from trueup.bridges.sdk.records import Fields
from trueup.bridges.sdk.system import Gap
from trueup.messages.text import clipped


@contextmanager
def reaching(what: str) -> Iterator[None]:
    """Turns a failure of the network, or an answer that is not JSON, into a `Gap`."""
    try:
        yield
    except TimeoutError:
        raise Gap(f"cannot reach {what}: no answer in time") from None
    except (aiohttp.ClientError, OSError) as error:
        raise Gap(f"cannot reach {what}: {clipped(str(error) or type(error).__name__, 300)}") from None
    except orjson.JSONDecodeError:
        raise Gap(f"the answer from {what} is not JSON") from None


async def json_lines(response: aiohttp.ClientResponse) -> AsyncIterator[Fields]:
    """aiohttp's own lines have a limit, and one line may hold a whole plan."""
    pieces: list[bytes] = []
    async for chunk in response.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, pieces = b"".join([*pieces, end]), []
            if line.strip():
                yield orjson.loads(line)
        pieces.append(rest)
