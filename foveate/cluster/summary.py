"""A finished sweep in a few numbers."""

from pydantic import BaseModel


class Summary(BaseModel):
    """`means` has each configuration's mean scores over the `items` that all could score, best first."""

    rank_by: str
    lower_is_better: list[str]
    items: int
    means: dict[str, dict[str, float | None]]
    ceiling: dict[str, float] = {}
    pooled: dict[str, dict[str, float | None]] = {}
    computed: int
    reused: int
    failed: int
    causes: list[str]
