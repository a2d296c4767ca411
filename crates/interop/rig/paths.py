"""Where the repository and the installed components are."""

import os
from pathlib import Path

INTEROP = Path(__file__).resolve().parent.parent
REPOSITORY = INTEROP.parent.parent


def installed(relative: str) -> Path:
    """A file that `crates/interop/run` installed. A missing one is an error, never a skip."""
    if "CALVE_INTEROP_CACHE" not in os.environ:
        raise RuntimeError("start this through crates/interop/run, which installs its components")
    path = Path(os.environ["CALVE_INTEROP_CACHE"]) / relative
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: delete {path.parent} and run again")
    return path
