"""Files that appear whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from sslgraph.core.errors import InputError

Draft = Callable[[Path], Path]
"""From a file's path to the hidden file to write instead."""


@contextmanager
def replacing(*, durable: bool = True) -> Iterator[Draft]:
    """Once the block has ended well, the drafts take their files' places, and otherwise none does.

    A `durable` draft is flushed to the disk first, so that not even a power cut leaves a part of it.
    """
    drafts: dict[Path, Path] = {}

    def draft(path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        return drafts.setdefault(path, _hidden(path))

    try:
        yield draft
        for written in drafts.values() if durable else ():
            flush(written)
        _swap(drafts)
    except OSError as error:
        if error.errno and drafts:  # a failed write names no file, or a hidden one
            error.filename = str(next(iter(drafts)).parent)
        raise
    finally:
        for written in drafts.values():
            written.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def remove_leftovers(folder: Path) -> None:
    """The drafts of a process that was killed."""
    for path in folder.glob(".*.????????.partial"):
        path.unlink(missing_ok=True)


def _hidden(path: Path) -> Path:
    return path.with_name(f".{path.name}.{token_hex(4)}.partial")


def _swap(drafts: dict[Path, Path]) -> None:
    """No system renames several files at once. So all old ones leave before a new one comes, and the last draft's
    file leaves first and comes last. Whenever a kill strikes, no old file lies beside a new one.
    """
    old = {path: _hidden(path) for path in reversed(drafts) if path.exists() and len(drafts) > 1}
    moves = [*old.items(), *((written, path) for path, written in drafts.items())]
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun if len(moves) > 1 else []):
            if not source.exists() and target.exists():
                target.replace(source)
        raise
    for aside in old.values():
        aside.unlink(missing_ok=True)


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
