import os

pytest_plugins = ["pytester"]

# With it, every pytest that a test starts would share one cache folder.
os.environ.pop("TOX_ENV_DIR", None)
