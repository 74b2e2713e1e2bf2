"""conda_install.py FOLDER PLATFORM SPEC... installs packages of conda-forge, for this system or another."""

import asyncio
import sys

import rattler


async def install(folder: str, platform: str, specs: list[str]) -> None:
    is_native = platform == str(rattler.Platform.current())
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect() if is_native else [],
    )
    await rattler.install(records, folder, platform=rattler.Platform(platform), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(sys.argv[1], sys.argv[2], sys.argv[3:]))
