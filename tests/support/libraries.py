"""Modules' artifacts made by hand, for libraries that kfarm's own build would never give."""

import hashlib
import struct
import subprocess

import msgpack


def link(project, name, text, *flags):
    """A library from one C or C++ source."""
    source = project.write(name, text)
    compiler = "cc" if name.endswith(".c") else "g++"
    include = ["-idirafter", project.build / "share/kfarm/include"]
    library = source.with_suffix(".so")
    command = [compiler, "-shared", "-fPIC", *include, source, *flags, "-o", library]
    subprocess.run(command, check=True)
    return library


def wrap(library, tag="", entry="run"):
    """The path of an artifact that holds the library. Each tag gives another binary."""
    image = library.read_bytes() + tag.encode()
    digests = dict.fromkeys(["key", "family", "inputs", "request", "toolchain"], bytes(32))
    fields = {"version": 1, "status": "ok", "module": True, "arch": "sm_90", "symbol": entry}
    meta = msgpack.packb({**fields, **digests, "binary": hashlib.sha256(image).digest()})
    body = image + meta + struct.pack("<Q", len(meta)) + b"kfarm-library-1\0"
    path = library.with_suffix(f".{tag}.artifact")
    path.write_bytes(body + hashlib.sha256(body).digest())
    return str(path)
