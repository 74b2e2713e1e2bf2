"""Decides whether the compiler and the validator are new enough for a stage. It runs in the child."""

from __future__ import annotations

import functools
import re

from pytest_dxil.dxc.library import Library
from pytest_dxil.dxc.options import Options
from pytest_dxil.errors import InputError

Version = tuple[int, int]

_PROFILE = re.compile(r"([^_]*)_([0-9]+)_([0-9]+|x)")
_VERSION = re.compile(r"([0-9]+)\.([0-9]+)")


@functools.cache
def _versions(library: Library) -> tuple[Version, Version]:
    return library.version(), library.validator_version()


def lacking(library: Library, needed: Version, *, of_validator: bool = True) -> str:
    """Return why the library cannot serve a DXIL version, or nothing if it can."""
    compiler, validator = _versions(library)
    part, version = ("validator", validator) if of_validator and compiler >= needed else ("compiler", compiler)
    return "needs DXIL {}.{}, but the {} is {}.{}".format(*needed, part, *version) if version < needed else ""


def needed_by_profile(options: Options) -> Version | None:
    """Return None for a profile that any version serves. Raise InputError if there is none that parses."""
    found = _PROFILE.fullmatch(options.profile)
    if not found:
        raise InputError(f"`{options.profile}` is not a profile" if options.profile else "there is no -T PROFILE")
    stage, major, minor = found.groups()
    return None if stage == "rootsig" or minor == "x" else (max(int(major), 6) - 5, int(minor))


def lacking_to_link(library: Library, options: Options) -> str:
    needed = needed_by_profile(options)
    return lacking(library, needed, of_validator=not options.has("Vd")) if needed else ""


def lacking_to_compile(library: Library, options: Options) -> str:
    needed = needed_by_profile(options)
    if needed is None:
        return ""
    internal = options.value("select-validator") == "internal"
    asked = _VERSION.fullmatch(options.value("validator-version"))
    unvalidated_profile = options.profile.startswith("lib_") and needed < (1, 3)
    reason = lacking(library, needed, of_validator=not (internal or asked or unvalidated_profile))
    if reason or not asked or internal or options.has("Vd"):
        return reason
    return lacking(library, (int(asked[1]), int(asked[2])))
