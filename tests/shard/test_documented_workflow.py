"""Runs the commands of the GitHub workflow in docs/ci.md, with folders in place of runners, artifacts and the cache."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import yaml
from ci_suites import PASSES, write_suite
from suites import environment

from pytest_dxil.features.shard import stored

PAGE = Path(__file__).parents[2] / "docs" / "ci.md"
NAMES = [f"{name}.test" for name in "abcdef"]


def use_action(action, given, runner, store):
    if action == "checkout":
        write_suite(runner / "suite", dict.fromkeys(NAMES, PASSES) | {"pytest.ini": "[pytest]"})
    elif action in ("upload-artifact", "cache/save"):
        source, target = runner / given["path"], store / given.get("name", "cache")
        target.mkdir(parents=True, exist_ok=True)
        for file in source.iterdir() if source.is_dir() else [source]:
            shutil.copy(file, target)
    elif action == "cache/restore":
        shutil.copytree(store / "cache", (runner / given["path"]).parent)
    elif action == "download-artifact":
        for artifact in store.glob(given.get("pattern") or given["name"]):
            shutil.copytree(artifact, runner / given["path"] / (artifact.name if "pattern" in given else ""))
    else:
        assert action == "setup-python"


def test_the_matrix_runs_each_test_once_and_saves_timings(tmp_path):
    store = tmp_path / "store"
    stored.write_timings(str(store / "cache/timings.json"), dict.fromkeys(NAMES, 1) | {"a.test": 9}, [])
    for name, job in yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", PAGE.read_text())[1])["jobs"].items():
        shards = job.get("strategy", {}).get("matrix", {}).get("shard", [0])
        for shard in shards:
            runner = tmp_path / f"{name}-{shard}"
            runner.mkdir()
            text = yaml.safe_dump(job["steps"], width=1000).replace("${{ matrix.shard }}", str(shard))
            for step in yaml.safe_load(text.replace("${{ strategy.job-total }}", str(len(shards)))):
                if "uses" in step:
                    use_action(re.fullmatch(r"actions/(.*)@v\d", step["uses"])[1], step.get("with"), runner, store)
                elif step.get("name") != "Install":
                    env = environment(PYTEST_DISABLE_PLUGIN_AUTOLOAD="", PYTEST_XDIST_AUTO_NUM_WORKERS="0")
                    subprocess.run(["bash", "-ec", step["run"]], cwd=runner, env=env, check=True, timeout=300)
    assert [case.get("name") for case in ElementTree.parse(store / "report/report.xml").iter("testcase")] == NAMES
    assert [test.name for test in stored.read_results(str(store / "results-1/1.json")).tests] == ["a.test"]
    assert stored.read_timings(str(store / "cache/timings.json"))["a.test"] != 9
