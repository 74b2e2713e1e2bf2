"""`--lit-watch`: has the tests that a change reaches run again, for as long as the user likes.

The process that the user started only watches, and keeps the footprints: that is `loop`. The tests run in rounds, each
a pytest run in a process of its own, which is started before it is needed and killed when its inputs change. `feature`
is a round's part.
"""

from pytest_dxil.features import Option

OPTIONS = [
    Option("--lit-watch", "after the run, run tests again when their files or tools change", action="store_true"),
    Option("lit_watch_slow_seconds", "--lit-watch names a test that has run for so long", type="float", default=10.0),
]
