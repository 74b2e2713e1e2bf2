"""The suites of a plain checkout: one of DXC that runs with no build, on a library that the user named."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lit.discovery
import lit.formats
import lit.Test
import lit.TestingConfig

from pytest_dxil.dxc import tree
from pytest_dxil.errors import InputError

if TYPE_CHECKING:
    from pytest_dxil.dxc.commands.about import Abilities


class NoCompilerNamed(InputError):
    """It holds for every test of the checkout, so it is told once."""


@dataclass(frozen=True)
class NamedLibrary:
    ask: Callable[[], Abilities]
    new_folder: Callable[[], str]
    """Returns an empty folder outside the checkout, which lasts for the run."""


def unconfigured_suite_at(path: str, settings: Any) -> str | None:
    """Return the folder of the suite that holds `path`, if it is one of DXC's and nothing leads to a site config."""
    folder = os.path.realpath(path)
    if not tree.clang_suite_near(folder):
        return None
    for candidate in map(str, (Path(folder), *Path(folder).parents)):
        if config := lit.discovery.dirContainsTestSuite(candidate, settings):
            is_led = any(name.endswith("site_config") or name == "config_map" for name in settings.params)
            needs_site = config.endswith("lit.cfg") and os.path.isfile(os.path.join(candidate, tree.SITE_TEMPLATE))
            return candidate if needs_site and not is_led else None
    return None


def load_suite(folder: str, settings: Any, library: NamedLibrary) -> Any:
    config = lit.TestingConfig.TestingConfig.fromdefaults(settings)
    if tree.is_clang_suite(folder):
        from pytest_dxil.run.suite.dxc_tree.site_config import load_without_build

        load_without_build(config, settings, folder, library.ask(), library.new_folder())
        return lit.Test.TestSuite(config.name, folder, os.path.normpath(config.test_exec_root), config, settings)
    config.name, config.test_format = os.path.basename(folder), _NeedsBuild()
    config.excludes = set(os.listdir(folder)) - {"lit.cfg"}
    return lit.Test.TestSuite(config.name, folder, library.new_folder(), config, settings)


def advice(folder: str) -> NoCompilerNamed:
    """Say how to run a suite that has neither a build nor a library."""
    root = tree.root_of(tree.clang_suite_near(folder) or folder)
    in_build = os.path.join(os.path.relpath(folder, root), "lit.site.cfg")
    found = sorted(glob.glob(os.path.join(glob.escape(root), "*", glob.escape(in_build))))
    site = os.path.dirname(found[0] if found else os.path.join("BUILD", in_build))
    return NoCompilerNamed(
        "this is a checkout of DXC, and no compiler was named. To test a library with no build, add "
        f"--dxc-library=FILE. To test a build, add --lit-site-config={site}",
        os.path.join(folder, "lit.cfg"),
    )


class _NeedsBuild(lit.formats.TestFormat):  # type: ignore[misc]
    """A suite of programs, or of tests of LLVM's own tools. It is one skipped test, so that it is not missed."""

    def getTestsInDirectory(self, suite: Any, parts: tuple[str, ...], lit_config: Any, config: Any) -> Iterator[Any]:
        if not parts:
            yield lit.Test.Test(suite, ("lit.cfg",), config)

    def execute(self, test: Any, lit_config: Any) -> Any:
        return lit.Test.Result(lit.Test.UNSUPPORTED, "this suite needs a build of DXC")
