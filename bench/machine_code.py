"""Reads a kernel's machine code out of a cubin, and a cubin out of an artifact."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import re
import struct

SHT_NOBITS = 8


def sections(elf: bytes) -> dict[str, bytes]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<II16xQQ", elf, table + i * entry_size) for i in range(count)]
    names = headers[names_index][2]
    found = {}
    for name_at, kind, offset, size in headers:
        name = elf[names + name_at : elf.index(0, names + name_at)].decode()
        found[name] = b"" if kind == SHT_NOBITS else elf[offset : offset + size]
    return found


def digest(cubin: bytes, symbol: str) -> str:
    """Of the kernel's instructions, its own constant banks and the module's __constant__ data.

    Other kernels in the module do not count, and neither does the kernel's name."""
    found = sections(cubin)
    own = re.compile(rf"(\.nv\.constant\d+)\.{re.escape(symbol)}|(\.nv\.constant3)")
    parts = {".text": found[f".text.{symbol}"]}
    for name, data in found.items():
        if match := own.fullmatch(name):
            parts[match[1] or match[2]] = data
    return hashlib.sha256(repr(sorted(parts.items())).encode()).hexdigest()


@functools.cache
def of_artifact(path: str, symbol: str) -> str:
    library = ctypes.CDLL(path)
    size = ctypes.c_uint64.in_dll(library, "kfarm_image_size").value
    return digest(bytes((ctypes.c_char * size).in_dll(library, "kfarm_image")), symbol)
