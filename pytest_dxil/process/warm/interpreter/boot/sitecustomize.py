"""Found first on the PYTHONPATH of a server. It installs the server, and then removes every trace of itself."""

import os
import sys

assert sys.platform == "linux"


def _install() -> None:
    folder = os.path.dirname(__file__)
    sys.path.remove(folder)
    sys.path_importer_cache.pop(folder, None)
    _, was_set, search_path = os.environ["PYTHONPATH"].partition(":")
    if was_set:
        os.environ["PYTHONPATH"] = search_path
    else:
        del os.environ["PYTHONPATH"]
    if was_set and not search_path:
        del sys.path[0]  # After our colon the empty value meant the working folder. Alone it means nothing.

    modules, path, finders = set(sys.modules), sys.path[:], dict(sys.path_importer_cache)
    sys.path[:] = [folder.rsplit("/", 5)[0], *(entry for entry in path if entry.startswith(sys.base_prefix))]
    from pytest_dxil.process.warm.interpreter.main import install

    for name in set(sys.modules) - modules:
        del sys.modules[name]
    sys.path[:] = path
    sys.path_importer_cache.clear()
    sys.path_importer_cache.update(finders)
    install()


_install()
# The environment's own module of this name takes our place. If there is none, `site` ignores the error.
del sys.modules[__name__]
__import__(__name__)
