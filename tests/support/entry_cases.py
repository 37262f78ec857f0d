"""What tuning a module must do on any GPU. One subclass runs these on the fake, and one on a real.

The scripted entry's deeds are `runtime` params, so that one library serves nearly every test."""

import json
import re
from pathlib import Path

import pytest
from tune_cases import tune

SOURCE = (Path(__file__).resolve().parent.parent / "data/scripted_entry.cu").read_text()
DEEDS = re.findall(r"^    ([A-Z]+)", SOURCE.split("enum deed {")[1].split("};")[0], re.M)
ARGS = [
    {"name": "y", "dtype": "f32", "shape": ["n"], "role": "out"},
    {"name": "x", "dtype": "f32", "shape": ["n"]},
    {"name": "does", "dtype": "i32", "value": "DOES"},
    {"name": "us", "dtype": "i32", "value": "US"},
]


def configs(*pairs, **macros):
    return [{"DOES": DEEDS.index(does), "US": us, **macros} for does, us in pairs]


def by_deed(out, field):
    return {DEEDS[result["config"]["DOES"]]: result.get(field) for result in out["results"]}


class EntryCases:
    source = None  # the file's name, which chooses the language
    hang_limit = 5
    deadly = ()  # deeds that end the worker, each with its status and some words of its message

    def spec(self, project, params, **fields):
        project.write(self.source, SOURCE)
        spec = {
            "module": "scripted",
            "sources": [self.source],
            "entry": "run",
            "problems": {"n": [64]},
            "params": params,
            "runtime": ["DOES", "US"],
            "args": ARGS,
            "reference": {"entry": "plain"},
        }
        project.write("kfarm.json", json.dumps({k: v for k, v in {**spec, **fields}.items() if v}))

    def test_each_misdeed_is_named_and_none_wins(self, project):
        misdeeds = {
            "OFF": ("wrong", "1 of 64 elements differ"),
            "OVERRUN": ("wrong", "'y': the kernel wrote past its end"),
            "SPILLS": ("wrong", "'workspace': the kernel wrote past its end"),
            "TRUSTS": ("wrong", "garbage in the workspace"),
            "NOTHING": ("wrong", "never written"),
            "ELSEWHERE": ("wrong", "not on the call's stream"),
            "SMUGGLES": ("wrong", "only the work on the call's stream"),
            "DEFAULTS": ("launch_error", "may only queue work on the call's stream"),
            "WAITS": ("launch_error", "may only queue work on the call's stream"),
            "ALLOCATES": ("launch_error", "may only queue work on the call's stream"),
            "GROWS": ("launch_error", "more workspace than on its first call"),
            "GREEDY": ("launch_error", "'workspace': it needs"),
            "DECLINES": ("pruned", "n is too small for this tile"),
            "BOTCHES": ("launch_error", "left a CUDA error: invalid"),
            "FAILS": ("launch_error", "the plan could not be made"),  # and leaves an error
        }
        good = [("RIGHT", 400), ("STAGED", 200), ("MANY", 500), ("PRINTS", 600)]
        self.spec(project, configs(*[(does, 1) for does in misdeeds], *good))
        out = tune(project)
        statuses, messages = by_deed(out, "status"), by_deed(out, "message")
        assert statuses == {
            **{does: status for does, (status, _) in misdeeds.items()},
            **{does: "ok" for does, _ in good},
        }, messages
        for does, (_, words) in misdeeds.items():
            assert words in messages[does], does
        assert by_deed(out, "rank")["STAGED"] == 1 and out["best"][0]["checked"]
        assert (out["summary"]["restarts"], out["summary"]["pruned"]) == (0, 1)

        again = tune(project)
        assert by_deed(again, "status") == statuses
        assert by_deed(again, "message")["DECLINES"] == messages["DECLINES"]
        assert again["summary"]["timed"] == 1  # the GPU might have room for GREEDY this time
        assert project.json("best")["best"][0]["config"] == out["best"][0]["config"]

    def test_host_code_that_ends_the_worker_costs_that_config_alone(self, project):
        deeds = {does: end for does, *end in self.deadly}
        self.spec(project, configs(("RIGHT", 90), *[(does, 1) for does in deeds], ("STAGED", 30)))
        out = tune(project, "--hang-limit", self.hang_limit)
        expected = {does: status for does, (status, _) in deeds.items()}
        assert by_deed(out, "status") == {"RIGHT": "ok", **expected, "STAGED": "ok"}
        for does, (_, words) in deeds.items():
            assert words in by_deed(out, "message")[does]
        assert by_deed(out, "rank")["STAGED"] == 1

    @pytest.mark.parametrize("mode", ["cold", "warm", "graph"])
    def test_each_mode_times_the_gpu_and_not_the_host(self, project, mode):
        self.spec(project, configs(("RIGHT", 300), ("DAWDLES", 200), ("MANY", 400)))
        times = by_deed(tune(project, "--mode", mode), "time_us")
        assert [times["DAWDLES"], times["RIGHT"]] == pytest.approx([200, 300], abs=15)
        assert 399 < times["MANY"] < 1500
