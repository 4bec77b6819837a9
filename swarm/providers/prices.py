"""Prices and context windows, from genai-prices' offline data."""

from decimal import Decimal

import genai_prices

from swarm.providers.base import Block
from swarm.providers.models import listed_name
from swarm.providers.usage import Usage
from swarm_teamfiles.schema import DEFAULT_MODEL


def _usd(model: str, usage: Block) -> Decimal:
    return (
        genai_prices.extract_usage({"model": listed_name(model), "usage": usage}, provider_id="anthropic")
        .calc_price()
        .total_price
    )


def price(model: str, usage: Block) -> Usage:
    usage = {"input_tokens": 0, "output_tokens": 0} | {k: v for k, v in usage.items() if v is not None}
    tokens = Usage(
        calls=1,
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"],
        cache_read_tokens=usage.get("cache_read_input_tokens", 0),
        cache_write_tokens=usage.get("cache_creation_input_tokens", 0),
    )
    try:
        return tokens.model_copy(update={"usd": _usd(model, usage)})
    except LookupError:
        return tokens.model_copy(update={"unpriced_calls": 1, "unpriced_usd": _usd(DEFAULT_MODEL, usage)})


def listed_window(model: str) -> int | None:
    try:
        nothing = genai_prices.Usage(input_tokens=0)
        return genai_prices.calc_price(nothing, listed_name(model), provider_id="anthropic").model.context_window
    except LookupError:
        return None
