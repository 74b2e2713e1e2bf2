"""Recognises a config that was loaded without the site config which a build writes for it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import lit.discovery

from pytest_dxil.errors import InputError

_LACKS_A_SETTING = re.compile(r"AttributeError: '(?:NoneType|TestingConfig)' object|No site specific")
_HINT = (
    "This config seems to need the lit.site.cfg.py that a build writes for it. Run the same folder of the build tree,\n"
    "or add --lit-site-config BUILD/.../lit.site.cfg.py (the ini key lit_site_configs keeps that)."
)


def with_site_config_hint(error: InputError, argument: str, settings: Any) -> InputError:
    folders = (Path(argument), *Path(argument).parents)
    found = next(filter(None, (lit.discovery.dirContainsTestSuite(str(each), settings) for each in folders)), None)
    if not found or ".site." in Path(found).name:
        return error
    if _LACKS_A_SETTING.match(error.cause) or any(Path(found).parent.glob("lit.site.cfg*.in")):
        return InputError(f"{error.cause}\n{_HINT}", error.path, error.line)
    return error
