"""`pip install` into clean environments outside the checkout."""

import email
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest
from fake_gpu import use_fake_gpu

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("patchelf"), reason="needs patchelf"),
]

MAIN_JOB = """
import kfarm, ssl, sys
assert kfarm.__file__.startswith(sys.prefix)
with kfarm.Farm(arch="sm_90") as farm:
    assert [result.origin for result in farm.precompile("kfarm.json")] == ["compiled"] * 2
mapped = [line.split(maxsplit=5)[-1] for line in open("/proc/self/maps")]
assert all(path.startswith(sys.prefix) for path in mapped if "jansson" in path or "kfarm." in path)
"""
# It needs kfarm's standard headers.
CODE = "#include <stdint.h>\n__global__ void k(uint8_t *y) { *y = N; }"
TRITON_PROGRAM = """
import sys, triton, triton_gpu
from triton_host import Tensor, blocks, compiles, make_scale
gpu = triton_gpu.use(lambda of: 10 + abs(of["BLOCK"] - 64))
kernel = triton.autotune(blocks(32, 64), ["n"])(make_scale(3))
with compiles() as seen:
    kernel[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](Tensor(), Tensor(), 1000)
print(gpu.launches[-1]["BLOCK"], len(seen.misses), sys.modules["kfarm"].__file__)
"""


def pip(*args, python=sys.executable, **env):
    command = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
    # The flags of a make that runs the tests are not for this build.
    env = {**os.environ, "MAKEFLAGS": "", **env}
    return subprocess.run([*command, *map(str, args)], env=env, capture_output=True, text=True)


def adapter_notice(project, venv, env):
    """What `kfarm run` says to a program whose Triton it does not know."""
    project.write("triton.py", '__version__ = "0.1"\n')
    command = [venv / "bin/kfarm", "run", "--", sys.executable, "-c", "import triton"]
    return subprocess.check_output(
        command, env=env, cwd=project.dir, text=True, stderr=subprocess.STDOUT
    )


def check_triton_program(project, venv):
    """Its Python has Triton and no kfarm, and nothing of the checkout is on its path."""
    pytest.importorskip("triton")
    from triton_gpu import make_libcuda

    folder = project.write("app/program.py", TRITON_PROGRAM).parent
    for name in ("triton_gpu.py", "triton_host.py"):
        shutil.copy(project.root / "tests/support" / name, folder)
    use_fake_gpu(project)
    env = {name: project.env[name] for name in ("HOME", "KFARM_DRIVER", "KFARM_NVML")}
    env.update(make_libcuda(project.tmp), PATH="/usr/bin:/bin", KFARM_WORKERS="1")
    names = ("compiled", "cached", "timed", "winners_reused", "fallbacks")
    for run, counts in (("cold", [2, 0, 2, 0, 0]), ("warm", [0, 1, 0, 1, 0])):
        command = [venv / "bin/kfarm", "run", "--summary", "run.json", "--", sys.executable]
        env["TRITON_CACHE_DIR"] = str(folder / run)
        out = subprocess.check_output([*command, "program.py"], env=env, cwd=folder, text=True)
        assert out.startswith(f"64 0 {venv}/")  # the program's own process compiled nothing
        summary = json.loads((folder / "run.json").read_text())
        assert [summary[name] for name in names] == counts


def install(project, requirement, **env):
    venv = project.dir / "an env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    done = pip("install", requirement, python=str(venv / "bin/python"), **env)
    assert done.returncode == 0, done.stdout + done.stderr
    return venv


def install_and_run(project, requirement, **env):
    venv = install(project, requirement, **env)
    project.spec(CODE, params={"N": [1, 2]})
    clean = {"HOME": project.env["HOME"], "PATH": "/usr/bin:/bin"}

    def run(*command, **extra):
        return subprocess.check_output(command, env={**clean, **extra}, cwd=project.dir, text=True)

    nvrtc = project.json("doctor")["nvrtc"]["found"]
    run(venv / "bin/python", "-c", MAIN_JOB, KFARM_NVRTC=nvrtc)
    for command in ([venv / "bin/kfarm"], [venv / "bin/python", "-m", "kfarm"]):
        out = run(*command, "precompile", "--arch", "sm_90", "--json", KFARM_NVRTC=nvrtc)
        assert json.loads(out)["summary"]["cached"] == 2
    project.write("a.c", "int n;\n")
    run(venv / "bin/kfarm-cc", "g++", "-c", "a.c")
    (script,) = venv.glob("lib/*/site-packages/kfarm/_dist/share/kfarm/launchers/g++")
    run(script, "-c", "a.c", "-o", "b.o", KFARM_CACHE_ONLY="1")
    assert (project.dir / "a.o").read_bytes() == (project.dir / "b.o").read_bytes()
    assert "Triton 0.1 runs without kfarm" in adapter_notice(project, venv, clean)
    return venv, run


@pytest.fixture(scope="module")
def wheel(project_class, tmp_path_factory):
    folder, setting = tmp_path_factory.mktemp("wheel"), f"build={project_class.build}"
    done = pip("wheel", "--no-deps", "-w", folder, "--config-settings", setting, project_class.root)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = folder.glob("kfarm-*-py3-none-*linux*.whl")
    return path


def build_sdist(project):
    script = f"import kfarm_build; print(kfarm_build.build_sdist({str(project.dir)!r}))"
    backend = project.root / "python/backend"
    return subprocess.check_output([sys.executable, "-c", script], cwd=backend, text=True).strip()


@pytest.mark.skipif(
    not (shutil.which("dpkg-query") or shutil.which("rpm")), reason="needs dpkg or rpm"
)
def test_the_wheel_has_the_licence_of_each_library_in_it(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        (info,) = {name.split("/")[0] for name in names if ".dist-info/" in name}
        listed = email.message_from_bytes(archive.read(f"{info}/METADATA")).get_all("License-File")
        assert all(archive.read(f"{info}/licenses/{name}") for name in listed)
    shared = [name.split("/")[-1] for name in names if "/_dist/lib/kfarm/" in name]
    libraries = {"libarchive", "libjansson", *(name.rsplit("-", 1)[0] for name in shared)}
    assert "LICENSE" in listed
    assert {name.split("/")[1] for name in listed if name != "LICENSE"} == libraries


def test_the_source_distribution_says_which_metadata_a_wheel_may_change(project):
    name = build_sdist(project)
    with tarfile.open(project.dir / name) as archive:
        stem = name.removesuffix(".tar.gz")
        metadata = email.message_from_binary_file(archive.extractfile(f"{stem}/PKG-INFO"))
        assert archive.getmember(f"{stem}/{metadata['License-File']}").size
    assert (metadata["Metadata-Version"], metadata["Dynamic"]) == ("2.4", "License-File")


def test_the_wheel_runs_the_main_job_and_finds_its_interpreters_nvrtc(project, wheel):
    venv, run = install_and_run(project, wheel)

    (site,) = venv.glob("lib/python3*/site-packages")
    assert (site / "kfarm/py.typed").exists()
    for name in ("lib/libnvrtc.so.13", "include/cuda_fp16.h", "include/cccl/cuda/std/type_traits"):
        project.write(site / "nvidia/cu13" / name, "")
    with pytest.raises(subprocess.CalledProcessError) as failure:  # the library is empty
        run(venv / "bin/kfarm", "doctor", "--json")
    assert str(site / "nvidia/cu13/lib/libnvrtc.so.13") in failure.value.output


@pytest.mark.large
def test_the_wheel_serves_a_triton_program(project, wheel):
    check_triton_program(project, install(project, wheel))


@pytest.mark.large
def test_a_git_url_runs_the_main_job_and_serves_a_triton_program(project):
    """The repository is made from the source distribution, so that is tested too."""
    name = build_sdist(project)
    with tarfile.open(project.dir / name) as archive:
        archive.extractall(project.dir, filter="data")
    repository = project.dir / name.removesuffix(".tar.gz")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *command], cwd=repository, check=True)
    reuse = {"CC": str(project.root / "tests/fakes/reusing-cc"), "KFARM_TEST_BUILD": project.build}
    venv, _ = install_and_run(project, f"git+{repository.as_uri()}", **reuse)
    check_triton_program(project, venv)


def test_a_missing_library_is_named(project):
    done = pip("wheel", "-w", project.dir, project.root, PKG_CONFIG_LIBDIR=str(project.dir))
    assert done.returncode != 0
    assert "apt-get install" in done.stderr and "libjansson-dev" in done.stderr
