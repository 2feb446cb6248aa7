"""Optional dependencies."""

from importlib.util import find_spec


def require_extra(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise ImportError(f"{purpose} needs {module}; run: pip install 'ridge_xp[{extra}]'")
