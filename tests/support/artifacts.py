"""Reads results and artifacts, for tests that must know which binary they got."""

import ctypes
import re
from pathlib import Path


def counts(output):
    """(compiled, shared, cached, failed)"""
    return tuple(output["summary"][name] for name in ("compiled", "shared", "cached", "failed"))


def exported(path, name):
    """The bytes of kfarm_image or kfarm_meta, through the system's loader."""
    library = ctypes.CDLL(str(path))
    size = ctypes.c_uint64.in_dll(library, f"{name}_size").value
    return bytes((ctypes.c_char * size).in_dll(library, name))


# A kernel that leaves the value of an expression in its cubin, where marks() finds it.
MARKER = """
template <long long Value> __global__ void kfarm_mark() {}
#define MARK(...) template __global__ void kfarm_mark<(__VA_ARGS__)>();
"""


def marked(expression, before=""):
    return f"{before}\n{MARKER}\nMARK({expression})\n__global__ void k() {{}}\n"


def marks(output):
    """For each result, the value that its binary was marked with."""
    found = []
    for result in output["results"]:
        assert result["status"] == "ok", result["log"]
        (value,) = set(re.findall(rb"kfarm_markILx(\d+)E", Path(result["artifact"]).read_bytes()))
        found.append(int(value))
    return found


def toolkit_with(project, header):
    """The real compiler, with a toolkit header of the test's own."""
    nvrtc = Path(project.json("doctor", code=None)["nvrtc"]["found"])
    project.write("../toolkit/include/cuda_fp16.h", "")
    project.write("../toolkit/include/tool.h", header)
    return {"KFARM_CUDA_HOME": (project.dir / "../toolkit").resolve(), "KFARM_NVRTC": nvrtc}


BULK = "// padding, so that the header is worth precompiling\n" * 4000
