"""Where the built-in spaces and recipes are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_BESIDE = Path(__file__).resolve().parents[2] / "spaces"
_INSIDE = Path(__file__).resolve().parent / "shipped"
SPACES = _INSIDE if _INSIDE.is_dir() else _BESIDE


def built_in(kind: str) -> dict[str, Path]:
    folder = SPACES if kind == "space" else SPACES / "recipes"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
