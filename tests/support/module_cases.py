"""Small modules, and stand-ins for the compilers that run the real ones."""

import ctypes
import json
import shutil
import subprocess

import pytest

needs_nvcc = pytest.mark.skipif(
    not (shutil.which("nvcc") and shutil.which("g++")), reason="needs nvcc and g++"
)


def module(project, files, name="kfarm.json", **fields):
    """Writes the files, and a spec with those of them that are sources."""
    for path, text in files.items():
        project.write(path, text)
    sources = [path for path in files if path.endswith((".cu", ".cpp", ".c"))]
    return project.write(name, json.dumps({"module": "m", "sources": sources, **fields}))


def work(out):
    return out["summary"]["objects_compiled"], out["summary"]["libraries_linked"]


def values(out, function="value"):
    """Loads each library, and calls a function of it that needs no GPU."""
    return [getattr(ctypes.CDLL(result["artifact"]), function)() for result in out["results"]]


def build(project, *args, **options):
    """The objects compiled, the libraries linked, and what each library's value() gives."""
    out = project.precompile(*args, **options)
    assert (work(out) == (0, 0)) == (out["summary"]["workers_started"] == 0)
    return (*work(out), values(out))


def archive(project, path, number):
    source = project.tmp / "member.c"
    source.write_text(f"int outside(void) {{ return {number}; }}\n")
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    subprocess.run(["gcc", "-c", "-fPIC", source], cwd=project.tmp, check=True)
    subprocess.run(["ar", "rcs", path, "member.o"], cwd=project.tmp, check=True)


def shared(project, path, number, *flags):
    """A shared library whose outside() gives a number, or the value of an expression."""
    source = project.tmp / "shared.c"
    source.write_text(f"int inner(void);\nint outside(void) {{ return {number}; }}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", source, *flags, "-o", path]
    subprocess.run(command, check=True)


def script(project, name, text):
    path = project.dir.parent / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def host_compiler(project, before="", after=""):
    """Makes kfarm use a g++ that runs shell commands around each compile, but not around a link."""
    real = shutil.which("g++")
    project.env["KFARM_HOST_COMPILER"] = str(
        script(
            project,
            "g++",
            f'case " $* " in *" -shared "*) exec {real} "$@";; esac\n'
            f'{before}\n{real} "$@" || exit\n{after}',
        )
    )
