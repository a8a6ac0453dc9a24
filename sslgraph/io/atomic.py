"""Files that appear whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from sslgraph.core.errors import InputError


@contextmanager
def replacing() -> Iterator[Callable[[Path], Path]]:
    """Gives a function from a file's path to a draft to write instead.

    Once the block has ended well, the drafts take their files' places, in the order in which they were asked for.
    """
    drafts: dict[Path, Path] = {}

    def draft(path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        return drafts.setdefault(path, path.with_name(f".{path.name}.{token_hex(4)}.partial"))

    try:
        yield draft
        for written in drafts.values():
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        for path, written in drafts.items():
            written.replace(path)
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that would overwrite an input or that cannot be written."""
    sources = [path for path in inputs if path.exists()]
    for output in outputs:
        for source in sources:
            if (output.exists() and output.samefile(source)) or source.resolve() in output.resolve().parents:
                raise InputError(f"The output {output} would overwrite the input {source}. Choose another place.")
        if output.is_dir():
            raise InputError(f"The output {output} is a folder. Name a file.")
        folder = next(parent for parent in output.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"{output} cannot be written, since {folder} is not a writable folder.")
