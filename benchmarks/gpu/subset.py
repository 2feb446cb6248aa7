"""A pytest plugin that keeps enough GPU tests to cover every function in about two minutes."""

import zlib
from collections import defaultdict

import pytest

CASES_OF_A_FUNCTION = {"cupy": 2, "torch": 1, "jax": 1}
JAX_SHARE = 4
"""JAX compiles for seconds in each test, so it runs one function in so many from each file."""


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    functions = defaultdict(list)
    for item in items:
        backend = item.callspec.params.get("xp", "") if hasattr(item, "callspec") else ""
        library = next((name for name in CASES_OF_A_FUNCTION if backend.startswith(name)), None)
        # A test that needs float64 would only skip.
        if not ("xp64" in item.fixturenames and backend.startswith("jax32")):
            functions[library, item.path, item.originalname].append(item)
    kept, seen = set(), defaultdict(int)
    for (library, path, _), cases in functions.items():
        seen[library, path] += 1
        if library != "jax" or seen[library, path] % JAX_SHARE == 1:
            cases.sort(key=lambda case: zlib.crc32(case.name.encode()))
            kept.update(cases[: CASES_OF_A_FUNCTION.get(library)])
    items[:] = [item for item in items if item in kept]
