"""Write config/completion.yaml and docs/parameters.md from the one declaration in `Settings`."""

import json
from dataclasses import fields
from pathlib import Path

from pointmac_ros.atomic import write_atomically
from pointmac_ros.pipeline.settings import Settings, allowed

ROOT = Path(__file__).resolve().parents[1]
PAGE = """\
# Parameters

<!-- Written by scripts/write_parameter_reference.py from pointmac_ros/pipeline/settings.py. -->

Each is a parameter of the node and an argument of `completion.launch.py`, where it overrides
`params_file`. Live ones can be set while the node runs; the rest are read when it configures.

A wrong value, or a name that nearly matches one of these, stops start-up with a line that says so.
Other unknown names get a warning, since a file keyed `/**` may hold other nodes' parameters.

| Name | Default | Accepts | Live | Meaning |
|---|---|---|---|---|
"""


def reference() -> dict[Path, str]:
    config = (
        "# The defaults. Copy this file and pass it as params_file.\n/**:\n  ros__parameters:\n"
    )
    page = PAGE
    for setting in fields(Settings):
        default, meaning = json.dumps(setting.default), setting.metadata["help"]
        config += f"    # {meaning}\n    {setting.name}: {default}\n"
        live = "yes" if setting.metadata["live"] else ""
        page += f"| `{setting.name}` | `{default}` | {allowed(setting)} | {live} | {meaning} |\n"
    return {ROOT / "config/completion.yaml": config, ROOT / "docs/parameters.md": page}


if __name__ == "__main__":
    for path, text in reference().items():
        write_atomically(path, text.encode())
