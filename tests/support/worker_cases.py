"""Stand-ins for the worker program."""

import shlex
import sys


def script(project, *command):
    path = project.write("worker", f"#!/bin/sh\nexec {shlex.join(map(str, command))}\n")
    path.chmod(0o755)
    return {"KFARM_WORKER": path}


def relay(project, action):
    real, fake = project.build / "bin/kfarm-worker", project.root / "tests/fakes/relay_worker.py"
    return script(project, sys.executable, "-S", fake, real, action, "marked_config")


def statuses(out):
    return [result["status"] for result in out["results"]]
