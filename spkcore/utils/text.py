"""Formatting of values for messages."""

from collections.abc import Collection
from itertools import islice

MAX_ITEM_LENGTH = 120


def format_truncated_list(items: Collection, max_items: int = 5) -> str:
    """Quote the first `max_items` of `items`, and count the rest."""
    text = ", ".join(repr(str(item)[:MAX_ITEM_LENGTH]) for item in islice(items, max_items))
    if len(items) > max_items:
        text += f" and {len(items) - max_items:,} more"
    return text
