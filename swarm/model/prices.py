"""Prices and context windows, from genai-prices' offline data."""

from decimal import Decimal

from genai_prices import Usage, calc_price, extract_usage

from swarm.model.blocks import Block
from swarm.model.names import listed_name
from swarm.model.spend import Spend
from swarm_teamfiles.schema import DEFAULT_MODEL


def _usd(model: str, usage: Block) -> Decimal:
    return (
        extract_usage({"model": listed_name(model), "usage": usage}, provider_id="anthropic").calc_price().total_price
    )


def price(model: str, usage: Block) -> Spend:
    usage = {"input_tokens": 0, "output_tokens": 0} | {k: v for k, v in usage.items() if v is not None}
    tokens = Spend(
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
        return calc_price(Usage(input_tokens=0), listed_name(model), provider_id="anthropic").model.context_window
    except LookupError:
        return None
