"""Rows to bytes and back. The compiled core has a module in this one's place, which `compiling.twins` writes."""

from collections.abc import Callable

import msgspec

from trueup.core.state.base import Row

encode_row = msgspec.json.Encoder().encode


def decoder_of(kind: type[Row]) -> Callable[[bytes], Row]:
    return msgspec.json.Decoder(kind).decode
