"""Rewrites the shipped data from a checkout of a DXC release: `python -m pytest_dxil.dxil.refresh CHECKOUT`."""

from __future__ import annotations

import argparse

from pytest_dxil.dxil import load, shipped
from pytest_dxil.errors import InputError
from pytest_dxil.files import write_atomically


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pytest_dxil.dxil.refresh", description=__doc__)
    parser.add_argument("checkout")
    parser.add_argument("-o", "--output", default=shipped.PATH)
    args = parser.parse_args()
    try:
        write_atomically(args.output, shipped.dump(load(args.checkout)).encode())
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
