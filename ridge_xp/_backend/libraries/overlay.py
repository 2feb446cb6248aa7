"""A library's namespace with some of its functions replaced."""

from typing import Any


class Overlay:
    """Has the attributes of `module`, except for those given by keyword."""

    def __init__(self, module: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(self._module, name))
