"""A tree of JSON values and arrays as one zip file. Nothing in it is code, and nothing is compressed.

docs/files.md gives the layout. Every later release must open what this one writes.
"""

import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sslgraph.core.errors import InputError

VERSION = 1
MAX_JSON_BYTES = 1 << 27
_MANIFEST, _CHECKSUM = "model.json", "checksum"


def write_archive(tree: dict[str, Any], path: Path) -> None:
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := f"arrays/{len(arrays)}.npy"] = value
        return {"$array": name}

    manifest = json.dumps({"format": "sslgraph", "version": VERSION, **tree}, default=set_aside)
    if len(manifest) > MAX_JSON_BYTES:
        raise InputError(f"The model's vocabulary and settings exceed the limit of {MAX_JSON_BYTES:,} bytes.")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)  # with no date, so that equal models are equal files
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(_CHECKSUM), _checksum(archive))


def read_archive(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_contents(archive, path.stat().st_size)
    except (zipfile.BadZipFile, KeyError, EOFError, json.JSONDecodeError):
        raise InputError("it is cut off, altered, or not a model file.") from None


def _read_contents(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    members = archive.infolist()
    if archive.getinfo(_MANIFEST).file_size > MAX_JSON_BYTES:
        raise InputError(f"its {_MANIFEST} is larger than the limit of {MAX_JSON_BYTES:,} bytes.")
    is_compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
    if is_compressed or sum(member.file_size for member in members) > file_size:
        raise InputError(
            "it was altered or packed again. A model file is not compressed, and unpacks to its own size at most."
        )
    manifest = json.loads(text := archive.read(_MANIFEST))
    if not isinstance(manifest, dict) or manifest["format"] != "sslgraph":
        raise InputError("it is not a model file.")
    if manifest["version"] != VERSION:
        raise InputError(
            f"it has format version {manifest['version']}, and this release reads version {VERSION}. Upgrade sslgraph."
        )
    if archive.read(_CHECKSUM).decode() != _checksum(archive):
        raise InputError("it was altered after it was saved.")
    arrays = {member.filename: _read_array(archive, member) for member in members if member.filename.endswith(".npy")}
    return json.loads(text, object_hook=lambda tree: arrays[tree["$array"]] if "$array" in tree else tree)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biuf" or file.tell() + math.prod(shape) * dtype.itemsize != member.file_size:
            raise InputError(f"its {member.filename} is not an array of numbers of the size that it claims.")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)


def _checksum(archive: zipfile.ZipFile) -> str:
    """Zip checks each member against its own CRC. This one covers those, so that a swapped member shows too."""
    sums = sorted((member.filename, member.CRC) for member in archive.infolist() if member.filename != _CHECKSUM)
    return f"{zlib.crc32(json.dumps(sums).encode()):08x}"
