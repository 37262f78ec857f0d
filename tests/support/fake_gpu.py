"""The fake driver and NVML. tests/fakes/gpu/fake.h and scripted.cu say how to script them."""

from pathlib import Path

SCRIPTED = (Path(__file__).resolve().parent.parent / "fakes/gpu/scripted.cu").read_text()


def scripted_source(**script):
    """The scripted kernel with some of its macros set, such as US="BLOCK * 0.5"."""
    return "".join(f"#define {name} ({value})\n" for name, value in script.items()) + SCRIPTED


def use_fake_gpu(project, **settings):
    """Gives the project a fake GPU, with settings such as DRIFT=0.5. Returns a function that lists
    the logged lines that start with some words."""
    library, log = project.build / "tests/fake-gpu.so", project.dir.parent / "gpu.log"
    log.touch()
    project.env.update(KFARM_DRIVER=str(library), KFARM_NVML=str(library), KFARM_FAKE_LOG=str(log))
    project.env.update({f"KFARM_FAKE_{name}": str(value) for name, value in settings.items()})
    return lambda *starts: [
        line for line in log.read_text().splitlines() if line.startswith(starts)
    ]
