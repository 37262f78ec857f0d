"""`kfarm bundle`, with the real compiler and the fake GPU."""

import hashlib
import io
import json
import resource
import shutil
import signal
import subprocess
import tarfile

import pytest
from bundle_cases import BUNDLE, NO_COMPILER, BundleCases, export, move_to_a_new_node
from fake_gpu import use_fake_gpu
from tune_cases import tune, winner, write_spec

needs_zstd = pytest.mark.skipif(not shutil.which("zstd"), reason="needs zstd")

CODE = """#include "h.h"
static_assert(N != 3, "no 3");
__global__ void k(int *x) { *x = N + H + (SAME > 9); }
"""


def write_sources(project):
    project.spec(CODE, params={"N": [1, 3], "SAME": [0, 1]})
    project.write("h.h", "#define H 1\n")


def files_of(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def good(project_class, tmp_path_factory):
    project = project_class(tmp_path_factory.mktemp("good"))
    write_sources(project)
    export(project, "--arch=sm_80,sm_90")
    return project.dir / BUNDLE


class TestOnTheFakeGpu(BundleCases):
    @pytest.fixture(autouse=True)
    def gpu(self, project):
        use_fake_gpu(project)


@pytest.mark.parametrize("env", [{}, NO_COMPILER])
def test_a_new_node_compiles_nothing(project, good, env):
    write_sources(project)
    for _ in range(2):
        summary = project.json("bundle", "import", good, env=env)["summary"]
        assert (summary["entries"], summary["rejected"]) == (8, 4)
    out = project.precompile(arch="sm_80,sm_90", env=env)
    assert [out["summary"][name] for name in ("cached", "failed", "workers_started")] == [4, 4, 0]
    assert "no 3" in out["results"][-1]["log"]
    export(project, "--arch=sm_90,sm_80", env=env)
    assert (project.dir / BUNDLE).read_bytes() == good.read_bytes()
    project.write("h.h", "#define H 2\n")
    assert project.precompile("--cache-only", env=env, code=1)["summary"]["cached"] == 0


def test_an_import_needs_a_cache(project, good):
    assert "KFARM_CACHE" in project.run("bundle", "import", good, "--no-cache", code=2).stderr


def test_list(project, good):
    entries = project.json("bundle", "list", good)["entries"]
    assert [(e["arch"], e["config"], e["status"]) for e in entries[1:3]] == [
        ("sm_80", "N=1 SAME=1", "ok"),
        ("sm_80", "N=3 SAME=0", "compile_error"),
    ]
    lines = project.run("bundle", "list", good).stdout.splitlines()
    assert len(lines) == len(entries) == 8 and lines[0].endswith("k N=1 SAME=0")
    assert not project.cache.exists()


@pytest.mark.parametrize("flags", [["--workers=1"], ["--workers=3", "--no-twins", "--no-pch"]])
def test_the_bytes_are_the_same_from_another_folder(project, good, flags):
    write_sources(project)
    export(project, "--arch=sm_80,sm_90", *flags, env={"TZ": "Asia/Tokyo"}, umask=0o077)
    assert (project.dir / BUNDLE).read_bytes() == good.read_bytes()


@pytest.mark.slow
def test_precompiled_headers_do_not_change_the_bytes(project):
    code = "#include <cuda/std/limits>\n#include <cuda_fp16.h>\n"
    project.spec(code + "__global__ void k(half *x) { *x = N; }", params={"N": [1, 2, 3, 4, 5]})
    assert any(result["used_pch"] for result in project.precompile("--workers=1")["results"])
    export(project, "--arch=sm_90")
    with_pch = (project.dir / BUNDLE).read_bytes()
    export(project, "--arch=sm_90", "--no-pch", "--no-cache")
    assert (project.dir / BUNDLE).read_bytes() == with_pch


def test_an_override_is_never_exported(project, good):
    write_sources(project)
    project.precompile("--dump-dir=dump")
    for cubin in project.dir.glob("dump/*/kernel.cubin"):
        cubin.unlink()
    assert "using the override" in project.precompile("--override-dir=dump")["stderr"]
    export(project, "--arch=sm_80,sm_90", env={"KFARM_OVERRIDE_DIR": "dump"})
    assert (project.dir / BUNDLE).read_bytes() == good.read_bytes()


def test_a_failed_export_loses_nothing(project, good):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    def refused(file, *args, **options):
        return project.run("bundle", "export", file, "--arch=sm_90", *args, **options).stderr

    write_sources(project)
    shutil.copy(good, project.dir / BUNDLE)
    before = files_of(project.dir)
    assert "is not a bundle" in refused("kfarm.json", code=2)
    assert "cannot write" in refused("nowhere/b.tar.zst", code=2)
    assert "N=1 SAME=0 for sm_90 was not built" in refused(BUNDLE, "--cache-only", code=1)
    assert "no config compiles" in refused(BUNDLE, "--set=N=3", code=1)
    assert "kfarm tune" in refused(BUNDLE, "--winners", code=1)
    project.run("bundle", "import", good)
    assert "cannot write" in refused(BUNDLE, code=3, preexec_fn=fill_the_disk)
    assert files_of(project.dir) == before


def test_winners_alone_answer_best(project):
    use_fake_gpu(project)
    write_spec(project, {"US": [30, 10, 20]})
    tune(project)
    bare = {**NO_COMPILER, "KFARM_FAKE_GPUS": 0}
    summary = export(project, "--winners", env=bare)
    assert (summary["entries"], summary["winners"]) == (2, True)  # with the reference
    move_to_a_new_node(project)
    assert winner(project.json("best", env=bare)) == {"US": 10}
    assert winner(project.json("best")) == {"US": 10}
    said = project.run("bundle", "export", BUNDLE, "--winners", "--arch=sm_80", code=1).stderr
    assert "no up-to-date winner on sm_80" in said
    write_spec(project, {"US": [30, 10, 20]}, {"ADDS": 1})
    assert "no up-to-date" in project.run("bundle", "export", BUNDLE, "--winners", code=1).stderr


def zstd(data, *flags):
    return subprocess.run(["zstd", "-c", *flags], input=data, capture_output=True).stdout


def unpack(bundle):
    with tarfile.open(fileobj=io.BytesIO(zstd(bundle.read_bytes(), "-d"))) as tar:
        manifest, *files = [(member.name, tar.extractfile(member).read()) for member in tar]
    return json.loads(manifest[1]), files


def pack(manifest, files):
    """A file's data may be a dict of its header's fields instead."""
    stream = io.BytesIO()
    for name, data in [("manifest.json", json.dumps(manifest).encode()), *files]:
        header = tarfile.TarInfo(name)
        fields, data = (data, b"") if isinstance(data, dict) else ({"size": len(data)}, data)
        for field, value in fields.items():
            setattr(header, field, value)
        stream.write(header.tobuf() + data + bytes(-len(data) % 512))
    return zstd(stream.getvalue() + bytes(1024))


def declare(manifest, files):
    """The manifest that docs/internals/formats.md gives these lists and entries."""
    contents = b"".join(name.encode() + b"\0" + data[-32:] for name, data in files)
    sums = {"files": len(files), "bytes": sum(len(data) for _, data in files)}
    return {**manifest, **sums, "contents": hashlib.sha256(contents).hexdigest()}, files


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def last_as(name=None, data=None):
    return lambda m, f: (m, [*f[:-1], (name or f[-1][0], f[-1][1] if data is None else data)])


TIMINGS = f"v1/timings/{'0' * 64}/{'0' * 32}.rec"
HARMS = {
    "flipped": ("is damaged", lambda m, f: declare(m, [*f[:-1], (f[-1][0], flip(f[-1][1], 99))])),
    "bad list": ("is damaged", lambda m, f: declare(m, [(f[0][0], flip(f[0][1], 9)), *f[1:]])),
    "bad timings": ("is damaged", lambda m, f: declare(m, [*f, (TIMINGS, b"junk")])),
    "renamed": ("not the name", last_as("v1/entries/ff/ffff.soz")),
    "no list": ("without its input list", lambda m, f: declare(m, f[1:])),
    "dropped": ("not those of its manifest", lambda m, f: (m, f[:-1])),
    "repeated": ("repeated", lambda m, f: declare(m, [*f, f[-1]])),
    "extra": ("more than the manifest", lambda m, f: (m, [*f, (TIMINGS, b"")])),
    "parent": ("not a file of a cache", last_as("v1/entries/../../../escaped")),
    "other kind": ("not a file of a cache", last_as("v1/lock")),
    "symlink": ("a link", last_as(data={"type": tarfile.SYMTYPE, "linkname": "x"})),
    "hard link": ("a link", last_as(data={"type": tarfile.LNKTYPE, "linkname": "x"})),
    "fifo": ("special file", last_as(data={"type": tarfile.FIFOTYPE})),
    "huge file": ("limit for one file", last_as(data={"size": 2**31})),
    "huge total": ("limit is 16 GiB", lambda m, f: ({**m, "bytes": 2**40}, f)),
    "too many": ("limit is 1000000", lambda m, f: ({**m, "files": 10**7}, f)),
    "understated": ("more than the manifest", lambda m, f: ({**m, "bytes": 100}, f)),
    "newer": ("version 3", lambda m, f: ({**m, "version": 3}, f)),
    "foreign": ("not a kfarm bundle", lambda m, f: ([], f)),
}


def refusal(project, data):
    project.write(BUNDLE, data)
    before = files_of(project.dir.parent)
    said = project.run("bundle", "import", BUNDLE, code=2).stderr
    assert files_of(project.dir.parent) == before
    assert f"{BUNDLE} is refused" in said
    return said


@needs_zstd
def test_it_is_a_standard_archive_as_documented(project, good):
    project.write(BUNDLE, pack(*declare(*unpack(good))))
    assert project.json("bundle", "import", BUNDLE)["summary"]["entries"] == 8


@needs_zstd
@pytest.mark.parametrize("harm", HARMS)
def test_an_altered_bundle_is_refused(project, good, harm):
    why, alter = HARMS[harm]
    assert why in refusal(project, pack(*alter(*unpack(good))))


@needs_zstd
def test_an_absolute_path_and_endless_padding_are_refused(project, good):
    outside = last_as(str(project.dir / "escaped"))
    assert "not a file of a cache" in refusal(project, pack(*outside(*unpack(good))))
    assert "unpacks to more" in refusal(project, good.read_bytes() + zstd(bytes(2**23)))


def test_a_cut_or_damaged_stream_is_refused(project, good):
    data = good.read_bytes()
    for size in 0, 3, len(data) // 2, len(data) - 4, len(data) - 1:
        refusal(project, data[:size])
    for at in 0, len(data) // 2, len(data) - 1:
        refusal(project, flip(data, at))
    refusal(project, data + b"junk")
    assert project.run("bundle", "list", BUNDLE, "--json", code=2).stdout == ""
    assert "cannot read" in project.run("bundle", "import", "absent", code=2).stderr


@needs_zstd
@pytest.mark.large
def test_a_bundle_too_large_to_hold_is_read_twice(project, good):
    def timings(group):
        record = b"KFR\1" + (2**23).to_bytes(4, "little") + bytes(40 + 2**23)
        record += hashlib.sha256(record).digest()
        return f"v1/timings/{group:064x}/{hashlib.sha256(record).hexdigest()[:32]}.rec", record

    manifest, files = unpack(good)
    large = [timings(group) for group in range(33)]
    manifest, _ = declare(manifest, files + [(n, hashlib.sha256(d).digest()) for n, d in large])
    manifest["bytes"] = sum(len(data) for _, data in files + large)
    data = pack(manifest, files + large)
    refusal(project, data[:-1])
    project.write(BUNDLE, data)
    assert project.json("bundle", "import", BUNDLE)["summary"]["records"] == 33
    assert all((project.cache / name).stat().st_size == len(d) for name, d in files + large)
    shutil.rmtree(project.cache)
