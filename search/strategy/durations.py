"""Lengths of time, as users type and read them."""

import math
import re

from qa_models.errors import InputError


def parse_duration(value: str | float, name: str = "budget") -> float:
    """Seconds, from a number of them or from text such as 2h, 90m or 1h30m."""
    units = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
    part = r"(\d+(?:\.\d+)?|\.\d+)\s*(d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"
    seconds = 0.0 if isinstance(value, str) else value
    if isinstance(value, str) and re.fullmatch(f"(?:{part})+", value.strip().lower()):
        seconds = sum(float(amount) * units[unit[0]] for amount, unit in re.findall(part, value.lower()))
    if not 0 < seconds < math.inf:
        raise InputError(f"{name}: expected a time with its unit, such as 2h, 90m or 1h30m; found '{value}'")
    return seconds


def show_duration(seconds: float) -> str:
    """Such as 45s, 3m05s or 2h10m, which `parse_duration` reads back."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
