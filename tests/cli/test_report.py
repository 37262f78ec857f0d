"""`kfarm report`, and the --csv, --t4 and --html flags of `kfarm tune`."""

import csv
import io
import json
import random
from html.parser import HTMLParser

import pytest
from fake_gpu import use_fake_gpu
from tune_cases import tune, write_spec

HOSTILE = "<script>alert('x')</script>\"'><img src=x onerror=y>&amp;"
MARKUP = set(
    "html meta title style body h1 h2 h3 h4 p div span b small code pre section details summary "
    "footer table tr th td svg g path text circle rect polygon polyline".split()
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data.replace("\xa0", " ") + "\n"


def result(config, time_us=None, status="ok", **more):
    timed = {"time_us": time_us, "samples_us": [time_us] * 3} if time_us is not None else {}
    return {"spec": "s.json", "problem": {}, "config": config, "status": status, **timed, **more}


def report(project, format, *runs):
    files = [
        project.write(f"run{i}.json", json.dumps({"results": run})) for i, run in enumerate(runs)
    ]
    project.run("report", *files, f"--{format}", "out")
    return (project.dir / "out").read_bytes().decode()


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def valid_t4(project, text):
    jsonschema = pytest.importorskip("jsonschema")
    schemas = list((project.root / "build/kernel_tuner").glob("*/schema/T4/1.0.0/results-*.json"))
    if not schemas:
        pytest.skip("`./setup test` installs Kernel Tuner's schemas")
    jsonschema.validate(json.loads(text), json.loads(schemas[0].read_text()))
    return json.loads(text)["results"]


@pytest.fixture
def tuned(project):
    use_fake_gpu(project)
    configs = [{"US": us, "DOES": "RIGHT"} for us in (30, 10, 20)]
    configs += [{"US": 1, "DOES": "OFF"}, {"US": 1, "DOES": "no_such_name"}]
    write_spec(project, configs, problems={"n": [64, 256]}, bytes="8 * n")
    return tune(project, "--csv", "a.csv", "--t4", "a.t4", "--html", "a.html")


def test_a_run_its_json_and_the_store_agree(project, tuned):
    live = rows((project.dir / "a.csv").read_text())
    assert [(r["rank"], r["config.US"], r["status"]) for r in live[:5]] == [
        ("1", "10", "ok"),
        ("2", "20", "ok"),
        ("3", "30", "ok"),
        ("", "1", "wrong"),
        ("", "1", "compile_error"),
    ]
    assert float(live[0]["time_us"]) == tuned["best"][0]["time_us"]
    html = (project.dir / "a.html").read_text()
    for heading in ("Winners", "problem size", "Spread", "each param", "Failures", "Timeline"):
        assert heading in Page(html).text

    bare = {"KFARM_FAKE_GPUS": 0}
    project.write("run.json", json.dumps(tuned))
    project.run("report", "run.json", env=bare)
    assert (project.dir / "kfarm-report.html").read_text() == html
    stored = rows(project.run("report", "--csv", "-", env=bare).stdout)
    kept = ("problem.n", "config.US", "status", "rank", "time_us", "samples", "finalist", "tie")
    assert [[r[k] for k in kept] for r in stored] == [[r[k] for k in kept] for r in live]

    results = valid_t4(project, (project.dir / "a.t4").read_text())
    assert [r["invalidity"] for r in results[:5]] == ["correct"] * 3 + ["correctness", "compile"]
    assert results[0]["configuration"] == {"n": 64, "US": 10, "DOES": "RIGHT"}


def test_a_store_with_nothing_in_it_gives_no_page(project):
    use_fake_gpu(project)
    write_spec(project, {"US": [1]})
    assert "none is stored" in project.run("report", code=1).stderr
    assert not (project.dir / "kfarm-report.html").exists()


def test_t4_has_a_verdict_for_every_config_that_was_tried(project):
    failures = "compile_error crashed timeout launch_error fault wrong pruned missing".split()
    run = [result({"A": 0.5}, 1500.0, compile_us=2000), *(result({}, status=s) for s in failures)]
    best, *rest = valid_t4(project, report(project, "t4", run))
    assert best["measurements"] == [{"name": "time", "value": 1.5, "unit": "ms"}]
    assert best["times"]["runtimes"] == [1.5] * 3
    assert best["times"]["compilation_time"] == best["times"]["compilation"] == 2
    assert [r["invalidity"] for r in rest] == (
        "compile compile timeout runtime runtime correctness constraints".split()
    )
    assert [r["correctness"] for r in (best, *rest)] == [1] + [0] * 7


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers(project):
    formulas = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", "\r=1", "  =1"]
    others = ['a,"b"\nc', "é", -3, -0.5]
    run = [result({"A": value}, i + 1.0) for i, value in enumerate(formulas + others)]
    cells = [row["config.A"] for row in rows(report(project, "csv", run))]
    assert cells == [f"'{text}" for text in formulas] + [str(value) for value in others]


def test_a_runs_winner_stays_first_and_shards_are_merged(project):
    first = [result({"A": 1}, 9.9, rank=2), result({"A": 2}, 10.0, rank=1)]
    second = [result({"A": 3, "B": True}, 8.0, rank=1)]
    assert [r["config.A"] for r in rows(report(project, "csv", first))] == ["2", "1"]
    merged = rows(report(project, "csv", first, second))
    assert [(r["config.A"], r["config.B"]) for r in merged] == [("3", "true"), ("2", ""), ("1", "")]
    assert "best of several runs" in report(project, "html", first, second)


def test_users_text_stays_text_and_the_page_loads_nothing(project):
    spans = {"worker": 0, "started_us": 1, "finished_us": 9}
    run = [
        result(
            {HOSTILE: f"{HOSTILE}{i}"}, n + i, spec=HOSTILE, problem={HOSTILE: n, "t": t}, **spans
        )
        for n in (1, 2)
        for t in (HOSTILE, "b")
        for i in (1, 2)
    ]
    run.append(result({"A": HOSTILE}, status=HOSTILE, log=HOSTILE, spec=HOSTILE))
    html = report(project, "html", run)
    page = Page(html)
    assert set(page.tags) <= MARKUP
    assert not [name for name, _ in page.attributes if name.startswith(("on", "src", "href"))]
    assert HOSTILE in page.text
    assert "url(" not in html and "://" not in html


def test_thousands_of_configs_make_a_small_page(project):
    rng = random.Random(1)
    run = [result({"A": i % 7, "B": i}, 10 + 90 * rng.random()) for i in range(5000)]
    run += [result({"B": i}, status="wrong", log=f"y[{i}] is {i / 7}") for i in range(500)]
    html = report(project, "html", run)
    assert len(html) < 100_000
    assert html.count("<details class=cause>") == 1
    assert "best 16 of 5000 values" in html


@pytest.mark.parametrize("format", ["html", "csv", "t4"])
def test_odd_values_give_no_odd_output(project, format):
    rng = random.Random(2)
    odd = [None, 0, -1, 1, 2, 3.5, 1e-300, 1e300, 2**62, "x", "", True, [], {}, [None], {"a": []}]
    fields = """problem time_us q20_us q80_us rank worker started_us finished_us gpu_started_us
        gpu_finished_us samples_us gb_per_s compile_us log registers""".split()
    run = [
        {
            **result({"A": rng.choice(odd)}, 5.0, rng.choice(["ok", "ok", "fault"])),
            "problem": {"n": rng.choice([1, 2, 2**62, 1e19])},
            **{field: rng.choice(odd) for field in rng.sample(fields, 4)},
        }
        for _ in range(300)
    ]
    text = report(project, format, run, [])
    if format == "html":
        values = " ".join(value or "" for _, value in Page(text).attributes)
        assert "nan" not in values and "inf" not in values
    else:
        assert len(rows(text) if format == "csv" else json.loads(text)["results"]) > 200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"results": [', "line 1, column 13"),
        ("[]", 'no "results"'),
        ('{"results": [{"config": {}, "status": "ok"}, 3]}', "results[1]"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(project, text, cause):
    project.write("bad.json", text)
    message = project.run("report", "bad.json", code=2).stderr
    assert "bad.json" in message and cause in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--csv", "nowhere/a.csv"], "No such file"),
        (["--html", "."], "not a file's name"),
        (["--t4", "./kfarm.json"], "also an input"),
        (["--csv", "a", "--t4", "a"], "another report"),
        (["--csv", "-", "--json"], "--json goes there"),
    ],
)
def test_a_bad_destination_is_refused_before_tuning(project, flags, cause):
    logged = use_fake_gpu(project)
    write_spec(project, {"US": [1]})
    assert cause in project.run("tune", *flags, code=2).stderr
    assert not logged("")


@pytest.mark.parametrize("flag", ["--html", "--trace", "--log-file"])
def test_an_option_with_no_value_does_not_overwrite_the_operand(project, flag):
    project.spec("")
    for text in ({"code": "", "kernel": "k"}, {"results": [result({}, 1.0)]}):
        path = project.write("other.json", json.dumps(text))
        assert "cannot write" in project.run("report", flag, "other.json", code=2).stderr
        assert json.loads(path.read_text()) == text


def test_a_report_on_stdout_replaces_the_table(project):
    use_fake_gpu(project)
    write_spec(project, {"US": [1]})
    written = ("--t4", "t4.json", "--trace", "trace.json", "--html", "page.html")
    for _ in ("new", "written before"):
        done = project.run("tune", "--warmup", 0, "--repeat", 1, "--csv", "-", *written)
        assert [row["config.US"] for row in rows(done.stdout)] == ["1"]


def test_a_full_disk_is_reported(project):
    project.write("run.json", json.dumps({"results": [result({}, 1.0)]}))
    assert "/dev/full" in project.run("report", "run.json", "--csv", "/dev/full", code=3).stderr
