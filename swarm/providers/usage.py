"""Tokens and money."""

from decimal import Decimal

from pydantic import BaseModel, ConfigDict


def dollars(amount: Decimal | float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:.2f}"


class Usage(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: Decimal = Decimal(0)  # of the calls whose price is known
    unpriced_calls: int = 0
    unpriced_usd: Decimal = Decimal(0)  # what the others would cost on the default model
    models: tuple[str, ...] = ()  # those that were called, in the order of their first use

    def __add__(self, other: "Usage") -> "Usage":
        sums = {field: value + getattr(other, field) for field, value in self}
        sums["models"] = tuple(dict.fromkeys(sums["models"]))
        return Usage(**sums)

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def cache_hit_rate(self) -> float | None:
        return self.cache_read_tokens / self.prompt_tokens if self.prompt_tokens else None

    @property
    def cost_usd(self) -> float | None:
        """None if no call had a known price."""
        return None if self.unpriced_calls and not self.usd else float(self.usd)

    @property
    def budgeted_usd(self) -> Decimal:
        return self.usd + self.unpriced_usd

    @property
    def public(self) -> dict[str, object]:
        tokens = self.model_dump(exclude={"usd", "unpriced_usd"})
        return {"cost_usd": self.cost_usd, **tokens, "cache_hit_rate": self.cache_hit_rate}

    @property
    def price(self) -> str:
        if self.cost_usd is None:
            return "price unknown"
        amount = dollars(self.usd)
        return f"at least {amount}" if self.unpriced_calls else amount
