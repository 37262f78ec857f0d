"""What a search leaves out and where it starts: probes, stragglers, `auto` and earlier leaders."""

import json
import re
import signal
import subprocess
import sys

import pytest
from fake_gpu import scripted_source, use_fake_gpu
from tune_cases import ARGS, column, tune, winner, write_spec

# The kernel has WORDS of static shared memory, which the optimizer removes unless USED.
SHARED = """
extern "C" __global__ void shares(float *y, const float *x, int n) {
    __shared__ float words[WORDS];
    int sum = 0;
    for (int i = 0; i < 3; i++)
        sum += i;
    if ((sum == 3) == (USED)) {
        words[threadIdx.x] = x[n];
        __syncthreads();
        y[0] = words[n];
    }
}
"""


@pytest.fixture(autouse=True)
def logged(project):
    return use_fake_gpu(project)


def write_source(project, more, kernel, params, **script):
    project.env["KFARM_TWINS"] = "off"
    source = scripted_source(FAKE_ONLY=1, **script) + more
    fields = {"problems": {"n": [64]}, "args": ARGS, "grid": [1], "block": [64]}
    project.spec(source, kernel=kernel, params=params, **fields)


def tried(out):
    return [result for result in out["results"] if not result.get("untried")]


def test_a_probe_passes_configs_over_and_a_whole_sweep_judges_them(project):
    sizes = [64, 65, 20000, 20001, 20002]
    write_source(project, SHARED, "shares", {"WORDS": sizes}, USED=1, US="WORDS")
    out = tune(project, "--budget", 4, "--workers", 4)
    over = [result for result in out["results"] if result["passed_over"]]
    assert over == [result for result in tried(out) if result["config"]["WORDS"] > 65]
    for result in over:
        assert result["status"] == "pruned"
        assert "without optimizing, it uses too much shared data" in result["message"]
    assert (out["summary"]["passed_over"], out["summary"]["failed"]) == (len(over), 0)
    assert f"(1 beyond the budget, {len(over)} passed over)" in out["stderr"]
    assert "passed over: " in out["stderr"]

    assert winner(project.json("best", "--budget", 4)) == winner(out)
    project.run("best", code=1)
    again = tune(project, "--budget", 4)["summary"]
    assert (again["workers_started"], again["timed"], again["passed_over"]) == (0, 0, len(over))

    whole = tune(project)
    large = [(r["status"], r["origin"], r["log"]) for r in whole["results"][2:]]
    assert [row[:2] for row in large] == [("compile_error", "compiled")] * 3
    assert all("too much shared data" in log and "ptxas info" not in log for *_, log in large)
    # The probes have left no mark on the binaries.
    project.json("cache", "verify", "--rebuild", "kfarm.json", "--arch", whole["best"][0]["arch"])

    write_source(project, SHARED, "shares", {"WORDS": sizes}, USED="WORDS < 100", US="WORDS")
    assert "earlier search" not in tune(project, "--budget", 4)["stderr"]


@pytest.mark.parametrize(
    "sizes, used, budget",
    [
        ([20000, 20001, 20002], 0, ["--budget", 2]),
        ([64, 65, 20000, 20001, 20002], 0, ["--budget", 4]),
        ([64, 20000], "WORDS < 100", ["--budget-seconds", 600]),
    ],
    ids=["nothing else works", "the optimizer is seen to remove it", "every config is reached"],
)
def test_a_config_that_only_its_probe_rejects_can_still_win(project, sizes, used, budget):
    script = {"USED": used, "US": "WORDS < 100 ? 50 : 10"}
    write_source(project, SHARED, "shares", {"WORDS": sizes}, **script)
    out = tune(project, *budget, "--workers", 4)
    assert {result["status"] for result in tried(out)} == {"ok"}
    assert winner(out)["WORDS"] >= 20000 and out["summary"]["passed_over"] == 0


def test_a_search_stops_looking_for_twins_that_it_does_not_find(project):
    write_spec(project, {"US": "range(20, 220)"})
    out = tune(project, "--budget", 40, "--workers", 2, "--twins")
    looks = [r["fingerprint_us"] > 0 for r in out["results"] if r["origin"] == "compiled"]
    assert len(looks) == 40 and 0 < sum(looks) < 40


def test_a_straggler_is_given_up_and_its_winner_is_recalled(project):
    # The preprocessor would take days over A=16, and the other results say that larger is slower.
    endless = "#define M0\n" + "".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(40))
    endless += "#if A == 16\nM40\n#endif\n"
    write_source(project, endless, "k", {"A": [*range(1, 10), 16]}, US="10 * A")
    out = tune(project, "--budget", 9, "--workers", 4)
    assert [r["config"] for r in out["results"] if r["passed_over"]] == [{"A": 16}]
    assert "unlikely to win" in column(out, "message", "A")[16]
    assert winner(out) == winner(project.json("best", "--budget", 9)) == {"A": 1}
    assert out["best"][0]["final"]
    assert tune(project, "--budget", 9)["summary"]["workers_started"] == 0


@pytest.mark.slow
def test_auto_stops_by_itself_and_is_recalled(project):
    write_spec(project, {"A": "range(1, 41)", "B": "range(1, 41)"}, {"US": 10})
    out = tune(project, "--budget", "auto", "--workers", 2)
    assert len(tried(out)) == out["best"][0]["tried"] == 129
    again = tune(project, "--budget", "auto", "--seed", 5)["summary"]
    assert (again["workers_started"], again["timed"], again["untried"]) == (
        0,
        0,
        out["summary"]["untried"],
    )
    assert winner(project.json("best", "--budget", "auto")) == winner(out)
    assert winner(project.json("best", "--budget", 129)) == winner(out)
    project.run("best", code=1)


def test_auto_sweeps_a_small_space_and_takes_no_short_search_for_its_own(project):
    write_spec(project, {"US": "range(10, 200)"})
    tune(project, "--budget", 4)
    assert "only the best of 4 of 190" in project.run("best", "--budget", "auto", code=1).stderr
    write_spec(project, {"US": [30, 20, 40]})
    assert tune(project, "--budget", "auto")["summary"]["untried"] == 0
    assert winner(project.json("best")) == {"US": 20}


def test_a_search_starts_from_other_shapes_sources_and_gpus(project):
    def first_choice(params, *args, script=None, n=64):
        write_spec(project, params, script, problems={"n": [n]})
        (result,) = tried(tune(project, "--budget", 1, *args))
        return result["config"]

    for n, sizes in ((64, [97]), (4096, [83])):
        write_spec(project, {"A": "range(1, 101)"}, problems={"n": [n]}, cost=f"A != {sizes[0]}")
        assert winner(tune(project, "--top-k", 1)) == {"A": sizes[0]}
    space = {"A": "range(1, 101)"}
    assert first_choice(space, n=3000) == {"A": 83}
    assert first_choice(space, n=100) == {"A": 97}
    edited = {"B": [3, 4], "A": "range(50, 300)"}
    assert first_choice(edited, script={"US": 11}) == {"B": 3, "A": 97}
    assert first_choice({"A": "range(1, 90)"}, n=65, script={"US": 12}) == {"A": 83}
    project.env["KFARM_FAKE_NAME"] = "Another GPU"
    assert first_choice(space, n=4096, script={"US": 13}) == {"A": 83}
    assert first_choice(space, "--force", n=4096, script={"US": 14}) != {"A": 83}


@pytest.mark.slow
def test_a_long_sweep_says_so_and_shows_its_best(project):
    write_spec(project, {"A": "range(200)", "B": "range(200)"}, {"US": "10 + A + B / 256.0"})
    with project.start("tune", "--workers", 1, "--warmup", 1) as process:
        warning, best = process.stderr.readline(), process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "best so far" in process.communicate()[1]
    assert re.search(r"left will take about \d+ (minutes|hours).*--budget auto", warning)
    assert re.fullmatch(r"best so far: [\d.]+ us, .*A=\d+ B=\d+\n", best)


def test_the_replay_counts_what_probes_and_giving_up_save(project):
    def entry(a):
        time = "CompilationFailedConfig" if a % 2 else 1 + a / 8
        return {"A": a, "time": time, "compile_time": 4000 if a % 2 else 1000}

    cache = {
        "tune_params_keys": ["A"],
        "tune_params": {"A": list(range(100))},
        "cache": {str(a): entry(a) for a in range(100)},
    }
    path = project.write("cache.json", json.dumps(cache))
    command = [sys.executable, project.root / "bench/search_replay.py", path, "--no-peer"]
    command += ["--seeds", "1", "--budget", "90"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    plain, saving, auto = ([float(word) for word in line.split()[-5:]] for line in lines[2:])
    assert saving[2] < plain[2] / 2 and saving[3:] == plain[3:] == [90, 1]
    assert auto[3:] == [100, 1]
