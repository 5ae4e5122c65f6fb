"""Whether a changed file still parses."""

import json
import re
import sys
import warnings

from research import limits
from research.spec.problems import load_toml
from research.workspace.layers import Workspace

_NEWER_SYNTAX = re.compile(
    r"""\s*(type \w+|(async )?def \w+\[|class \w+\[|except [^(]+,)|.*\b(t|f|rf|fr)["'].*\{"""
)
"""Lines that Python 3.12 to 3.14 may accept. The sandbox's Python can be newer than the harness's."""


def problem(workspace: Workspace, path: str) -> str | None:
    """Why this Python, JSON or TOML file does not parse, if it does not."""
    if not path.lower().endswith((".py", ".json", ".toml")):
        return None
    file = workspace.file(path)
    if file is None or file.kind == "link" or len(file.content) > limits.PARSED_FILE_BYTES:
        return None
    try:
        if path.lower().endswith(".json"):
            json.loads(file.content)
        elif path.lower().endswith(".toml"):
            load_toml(file.content.decode())
        else:
            with warnings.catch_warnings(action="ignore"):
                compile(file.content, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        may_be_newer = sys.version_info < (3, 14) and _NEWER_SYNTAX.match((error.text or "")[:1000])
        return None if may_be_newer else f"{error.msg} (line {error.lineno})"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error) or "it nests too deeply"
    return None
