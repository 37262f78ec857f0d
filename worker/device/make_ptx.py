"""Compiles helpers.cu to helpers.ptx: make_ptx.py LIBNVRTC, with an NVRTC of CUDA 12."""

import ctypes
import hashlib
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCES = ("helpers.cu", "passes.h", "element.h")
# The oldest GPU with atomicAdd for doubles, and an instruction set that CUDA 11.0 drivers read.
ARCH, ISA = "compute_60", "7.0"


def stamp() -> str:
    """The first line of a helpers.ptx that was made from today's sources."""
    digest = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in SOURCES))
    return f"// Made by `make helpers-ptx` from sources with SHA-256 {digest.hexdigest()}"


def compile_ptx(library: Path) -> str:
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))
    nvrtc = ctypes.CDLL(str(library))
    program = ctypes.c_void_p()
    source = (HERE / SOURCES[0]).read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"helpers.cu", 0, None, None)
    options = [f"-arch={ARCH}".encode(), f"-I{HERE.parent.parent}".encode()]
    failed = nvrtc.nvrtcCompileProgram(program, 2, (ctypes.c_char_p * 2)(*options))
    part = "ProgramLog" if failed else "PTX"
    size = ctypes.c_size_t()
    getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, f"nvrtcGet{part}")(program, text)
    if failed:
        sys.exit(text.value.decode())
    return text.value.decode()


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    ptx = re.sub(r"(?m)^\.version .*", f".version {ISA}", compile_ptx(Path(sys.argv[1])))
    # That pragma is a hint, and the only thing here that the older instruction set lacks.
    unwanted = re.compile(r'\s*($|//|\.pragma "used_bytes_mask)')
    lines = [line for line in ptx.splitlines() if not unwanted.match(line)]
    (HERE / "helpers.ptx").write_text("\n".join([stamp(), *lines, ""]))


if __name__ == "__main__":
    main()
