"""The file: a JSON header that describes the object, and the arrays that it refers to."""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from .codec import Decoder, Encoder, portable

FORMAT = 1
MAGIC = "ridge_xp"


def save(model: Any, file: str | os.PathLike[str] | IO[bytes]) -> None:
    """Store a fitted estimator, a `RidgeResult`, a `Selection` or `Moments`.

    `file` is a path, used as given, or a binary file. A path holds either its old contents or the
    whole new model, whatever goes wrong.
    """
    encoder = Encoder()
    header = {"library": MAGIC, "format": FORMAT, "object": encoder(portable(model))}
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **encoder.arrays}
    if not isinstance(file, str | os.PathLike):
        np.savez(file, allow_pickle=False, **arrays)
        return
    target = Path(file).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"file is in {target.parent}, which does not exist; create it first"
        )
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(stream, allow_pickle=False, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(file: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Read what `save` stored. Its arrays are NumPy's; `to_backend` moves them."""
    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as stream:
            return load(stream)
    name = getattr(file, "name", "file")
    try:
        with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["library"] != MAGIC:
                raise KeyError(MAGIC)
            if header["format"] <= FORMAT:
                return Decoder(archive)(header["object"])
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{name} is damaged, or was not written by ridge_xp.save ({error!r:.200}); "
            "restore it from a copy, or save the model again"
        ) from error
    raise ValueError(
        f"{name} has format {header['format']}, and this release reads up to format {FORMAT}; "
        "run: pip install --upgrade ridge_xp"
    )


_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)
