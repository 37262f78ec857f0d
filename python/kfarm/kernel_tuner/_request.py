"""Turns the NVRTC calls that Kernel Tuner would make into specs."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

ARCH = re.compile(r"(?:-arch|--gpu-architecture)[= ](?:sm|compute)_(\d+)([af]?)")
DEFINE = re.compile(r"#define ([A-Za-z_]\w*) (.*[^\\\s])", re.ASCII)
UNROLL = re.compile(r"constexpr int \w+ = \d+;")
PREFIX_END = "#line 1\n"
KERNEL_PARAM = "kfarm_kernel"

# These ask for something other than a plain cubin, or change how headers are found.
OWN_OPTIONS = re.compile(
    r"--?(rdc|relocatable-device-code|dc|device-c|dlto|dlink-time-opt|optix-ir|(create-|use-)?pch"
    r"|include|pre-include|no-source-include|arch|gpu-architecture|DCUPY_USE_JITIFY)([= ].*)?"
)
# Where Kernel Tuner stops at PTX, these never reach the driver's assembler.
ASSEMBLER_OPTIONS = re.compile(r"--?(Xptxas|ptxas-options|maxrregcount|G|device-debug)([= ].*)?")


class Unserved(Exception):
    """Why Kernel Tuner's own compiler must do it."""


class Request(NamedTuple):
    kernel: str
    source: str


class Compiler(NamedTuple):
    """What every compile of one tuning shares."""

    nvrtc: str
    arch: str
    options: tuple[str, ...]
    file: str  # where quoted includes are looked for first


def loaded_nvrtc(version: tuple[int, int]) -> str:
    """The library that Kernel Tuner would compile with, so that workers use the same."""
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    for path in dict.fromkeys(re.findall(r" (/.*/libnvrtc\.so[.\d]*)$", maps, re.MULTILINE)):
        major, minor = ctypes.c_int(), ctypes.c_int()
        ctypes.CDLL(path).nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        if (major.value, minor.value) == version:
            return str(path)
    raise Unserved("its NVRTC library cannot be found")


def split_options(options: Sequence[str], capability: str, *, ptx: bool) -> tuple[str, list[str]]:
    """The architecture, and the other options."""
    archs = {found.groups() for found in map(ARCH.fullmatch, options) if found}
    others = [option for option in options if not ARCH.fullmatch(option)]
    for option in others:
        if OWN_OPTIONS.fullmatch(option) or (ptx and ASSEMBLER_OPTIONS.fullmatch(option)):
            raise Unserved(f"the option {option} is given")
    if len(archs) != 1:
        raise Unserved("the options do not name one architecture")
    number, suffix = archs.pop()
    if number != capability:
        raise Unserved(f"it compiles for architecture {number}, and the GPU's is {capability}")
    return f"sm_{number}{suffix}", others


def split_source(source: str, options: Sequence[str]) -> tuple[dict[str, str], str]:
    """Takes back off the defines that Kernel Tuner put first. As params of one text, they let the
    farm find twins and precompile headers. Anything unusual is left as it is."""
    prefix, found, body = source.partition(PREFIX_END)
    macros, kept = {}, ""
    for line in prefix.split("\n")[:-1]:
        define = DEFINE.fullmatch(line)
        if define and define[1] not in macros:
            macros[define[1]] = define[2]
        elif UNROLL.fullmatch(line):
            kept += line + "\n"
        else:
            return {}, source
    defined = re.findall(r"(?:^|\s)(?:-[DU]|--(?:un)?define-macro=?)\s*(\w+)", " ".join(options))
    if not found or not prefix.endswith("\n") or macros.keys() & {KERNEL_PARAM, *defined}:
        return {}, source
    return macros, (kept + PREFIX_END if kept else "") + body


def make_specs(
    requests: Iterable[Request], compiler: Compiler
) -> list[tuple[dict[str, Any], dict[frozenset[Any], Request]]]:
    """A spec for each distinct text, and which request each of its configs stands for."""
    groups: dict[tuple[str, tuple[str, ...]], list[tuple[dict[str, str], Request]]] = {}
    for request in requests:
        macros, body = split_source(request.source, compiler.options)
        config = {**macros, KERNEL_PARAM: request.kernel}
        groups.setdefault((body, tuple(macros)), []).append((config, request))
    shared = {"source": compiler.file, "kernel": f"{{{KERNEL_PARAM}}}", "options": compiler.options}
    return [
        (
            {**shared, "code": body, "params": [config for config, _ in members]},
            {frozenset(config.items()): request for config, request in members},
        )
        for (body, _), members in groups.items()
    ]
