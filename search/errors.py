"""How a search fails, and keeping credentials out of what it says about it."""

import os
import re


class SearchFailed(Exception):
    """The search cannot go on, for a reason that is not in its input. Its folder can be resumed."""


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search("TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY", name.upper()):
            text = text.replace(value, f"<{name}>")
    text = re.sub(r"\bhf_\w{20,}|(?<=://)[^/\s:@]+:[^/\s@]+(?=@)", "<secret>", text)
    return re.sub(r"(?i)((?:signature|credential|token)=)[^&\s]+", r"\1<secret>", text)
