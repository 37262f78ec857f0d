"""What a bundle must do on any GPU. One subclass runs these on the fake, and one on a real."""

import shutil

from tune_cases import tune, winner, write_spec

BUNDLE = "kernels.tar.zst"
NO_COMPILER = {"KFARM_NVRTC": "none"}


def export(project, *args, **options):
    return project.json("bundle", "export", BUNDLE, *args, **options)["summary"]


def move_to_a_new_node(project):
    shutil.rmtree(project.cache)
    project.dir = project.dir.rename(project.dir.with_name(project.dir.name + "-moved"))
    project.run("bundle", "import", BUNDLE, env=NO_COMPILER)


class BundleCases:
    def test_a_node_with_no_compiler_tunes_from_a_bundle(self, project):
        write_spec(project, {"US": [90, 20, 60]})
        assert export(project)["entries"] == 4  # with the reference
        move_to_a_new_node(project)
        out = tune(project, env=NO_COMPILER)
        counts = [out["summary"][name] for name in ("cached", "timed", "workers_started")]
        assert counts == [3, 3, 0]
        assert winner(out) == {"US": 20} and out["best"][0]["checked"]

        assert export(project, env=NO_COMPILER)["records"] > 0
        move_to_a_new_node(project)
        assert tune(project, env=NO_COMPILER)["summary"]["timed"] == 0
