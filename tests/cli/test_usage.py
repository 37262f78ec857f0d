"""Help, flags, settings, the man page and completion."""

import json
import os
import shutil
import subprocess

import pytest


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"no {program}")


def commands(project):
    listing = project.run("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line[2:].split("  ")[0] for line in listing.splitlines() if line[2] != " "]


def test_every_command_has_help_that_fits_a_terminal(project):
    assert project.run("--version").stdout.startswith("kfarm 0.")
    assert "precompile" in project.run(code=2).stderr
    for name in commands(project):
        text = project.run(*name.split(), "--help").stdout
        assert text.startswith(f"Usage: kfarm {name}")
        assert max(map(len, text.splitlines())) <= 80
    assert project.run("help", "precompile").stdout == project.run("precompile", "-h").stdout
    assert "--[no-]twins" in project.run("help", "settings").stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("precompil", "did you mean 'precompile'?"),
        ("precompile --worksers 2", "did you mean '--workers'?"),
        ("precompile -json", "did you mean '--json'?"),
        ("precompile --workers", "--workers needs a value"),
        ("precompile --cache-dir --json", "--cache-dir needs a value"),
        ("precompile --workers=many", "--workers: 'many'"),
        ("precompile --json=1", "--json takes no value"),
        ("precompile --shard 2/2", "count from 0"),
        ("precompile", "no kfarm.json in this folder"),
        ("precompile -- --json", "--json"),
        ("--workers 2 precompile", "a command comes before"),
        ("doctor extra", "unexpected argument 'extra'"),
        ("completion", "kfarm completion SHELL"),
        ("completion csh", "bash zsh fish"),
        ("config cachedir", "did you mean 'cache_dir'?"),
        ("config --cache-only --always-compile", "cannot both be on"),
    ],
)
def test_bad_usage(project, args, message):
    done = project.run(*args.split(), code=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_config_says_where_each_value_came_from(project):
    env = {"KFARM_WORKERS": 3, "KFARM_TIMEOUT": "5", "KFARM_TWIN": "0"}
    flags = ["--timeout=2m", "--no-pch", "--arch", "sm_80", "--arch", "sm_90"]
    config = project.json("config", *flags, "--ptxas-options", "--warn-on-spills", env=env)
    assert "did you mean KFARM_TWINS?" in config.pop("stderr")
    found = {name: (entry["value"], entry["origin"]) for name, entry in config.items()}
    assert found["workers"] == ("3", "environment")
    assert found["timeout"] == ("2m", "flag")
    assert found["pch"] == ("off", "flag")
    assert found["arch"] == ("sm_80,sm_90", "flag")
    assert found["ptxas_options"] == ("--warn-on-spills", "flag")
    assert found["twins"] == ("on", "default")
    assert project.run("config", "cache_dir").stdout == f"{project.cache}\n"
    assert "KFARM_PCH: 'x'" in project.run("config", env={"KFARM_PCH": "x"}, code=2).stderr


def test_passwords_are_never_printed(project):
    env = {"KFARM_REMOTE_URL": "redis://me:hunter2@localhost", "KFARM_REMOTE_PASSWORD": "hunter2"}
    for args in ["config", "config --json", "config remote_url", "config --remote-pasword=hunter2"]:
        done = project.run(*args.split(), env=env, code=None)
        assert "hunter2" not in done.stdout + done.stderr
        assert "****" in done.stdout or "did you mean" in done.stderr


def test_the_docs_list_every_setting_and_command(project):
    def row(name, entry):
        flag = " ".join(filter(None, ["--" + name.replace("_", "-"), entry["argument"]]))
        default = entry["default"]
        default = default[1:-1] if default[0] == "(" else f"`{default}`"
        assert entry["variable"] == f"KFARM_{name.upper()}"
        return f"| `{flag}` | `{entry['variable']}` | {default} | {entry['help']} |"

    config = json.loads(project.run("config", "--json").stdout)
    page = (project.root / "docs/reference/settings.md").read_text().splitlines()
    assert [line for line in page if line.startswith("| `--")] == [row(*e) for e in config.items()]
    page = (project.root / "docs/reference/cli.md").read_text()
    assert [name for name in commands(project) if f"`kfarm {name.split()[0]}" not in page] == []


def test_a_full_or_closed_stdout(project):
    with open("/dev/full", "w") as full:
        assert "No space left" in project.run("manual", stdout=full, code=3).stderr
    read, write = os.pipe()
    os.close(read)
    assert project.run("manual", stdout=write).stderr == ""
    os.close(write)


@needs("groff")
def test_the_man_page_renders_cleanly(project):
    command = ["groff", "-man", "-ww", "-Tascii", "-P-cbou"]
    page = project.run("manual").stdout
    done = subprocess.run(command, input=page, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    assert "--cache-dir DIR, KFARM_CACHE_DIR" in done.stdout
    assert all(f"kfarm {name}" in done.stdout for name in commands(project))


COMPLETERS = {
    "bash": 'source ./script; read -ra COMP_WORDS <<<"$LINE";'
    ' COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _kfarm; printf "%s\\n" "${COMPREPLY[@]}"',
    "fish": 'source ./script; complete -C "$LINE"',
}


@pytest.mark.parametrize("shell", [pytest.param(name, marks=needs(name)) for name in COMPLETERS])
def test_completion(project, shell):
    project.write("script", project.run("completion", shell).stdout)
    project.write("spec.json", "")
    for line, expected in [
        ("kfarm preco", "precompile"),
        ("kfarm precompile --tab", "--table"),
        ("kfarm precompile --no-tw", "--no-twins"),
        ("kfarm precompile --log-level deb", "debug"),
        ("kfarm precompile spe", "spec.json"),
        ("kfarm completion z", "zsh"),
    ]:
        env = {**project.env, "LINE": line}
        command = [shell, *(["--no-config"] if shell == "fish" else []), "-c", COMPLETERS[shell]]
        out = subprocess.check_output(command, cwd=project.dir, env=env, text=True)
        assert [entry.split("\t")[0] for entry in out.splitlines()] == [expected], line


@needs("zsh")
def test_zsh_accepts_its_completion(project):
    project.write("script", project.run("completion", "zsh").stdout)
    script = "compdef() { echo $@ }; source ./script"
    out = subprocess.check_output(["zsh", "-fc", script], cwd=project.dir, text=True)
    assert out == "_kfarm kfarm\n"


def test_the_usage_of_run_has_its_options_before_the_program(project):
    assert project.run("run", "--help").stdout.startswith("Usage: kfarm run [OPTIONS] -- COMMAND")
