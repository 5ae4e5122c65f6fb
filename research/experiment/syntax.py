"""Whether a changed file still parses."""

import ast
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from importlib.util import decode_source

import psutil
from ruff import find_ruff_bin

from research import limits
from research.spec.problems import load_toml
from research.workspace import file_content
from research.workspace.layers import Workspace

_RUFF = (
    *("check", "--isolated", "--no-cache", "--ignore-noqa", "--output-format=json"),
    # These rules are errors of Python's compiler, such as `return` outside a function.
    "--select=F404,F407,F622,F701,F702,F704,F706,F707,PLE0115,PLE0117,PLE0118,PLE1700",
    "-",
)
_LOAD = """import json, sys, tomllib
try:
    {}
except (ValueError, RecursionError) as error:
    print(error)
"""
_LOADERS = {
    "json": _LOAD.format("json.loads(sys.stdin.buffer.read(), object_pairs_hook=len)"),
    "toml": _LOAD.format("tomllib.loads(sys.stdin.buffer.read().decode('utf-8-sig'))"),
}


def problem(workspace: Workspace, path: str) -> str | None:
    """Return why this Python, JSON or TOML file does not parse, or `None` if it does."""
    if not path.lower().endswith((".py", ".json", ".toml")):
        return None
    file = file_content.of(workspace, path)
    if file is None or file.kind == "link" or file.size > limits.GATED_FILE_BYTES:
        return None
    content, language = file.read().content, path.lower().rpartition(".")[2]
    try:
        if len(content) > limits.PARSED_FILE_BYTES:
            return _in_large_file(content, language)
        if language == "json":
            json.loads(content)
        elif language == "toml":
            load_toml(content.decode())
        else:
            _compile(content, path)
    except SyntaxError as error:
        return f"{error.msg} (line {error.lineno})" if error.lineno else error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error) or "it nests too deeply"
    return None


def _compile(content: bytes, path: str) -> None:
    with warnings.catch_warnings(action="ignore"):
        try:
            ast.parse(content)
        except SyntaxError:
            # The sandbox's Python can be newer than the harness's, and Ruff knows the newest grammar.
            if (errors := _ruff(content)) is None or b"\0" in content:
                raise
            if not errors:
                return
            # Python's message is plainer, unless it is about newer syntax before the real error.
            own = _ruff(content, f"py3{sys.version_info.minor}")
            if own and own[0].args == errors[0].args:
                raise
            raise errors[0] from None
        else:
            compile(content, path, "exec", dont_inherit=True)


def _in_large_file(content: bytes, language: str) -> str | None:
    if language == "py":
        if errors := _ruff(content):
            raise errors[0]
        return None
    return _limited([sys.executable, "-I", "-S", "-c", _LOADERS[language]], content).strip() or None


def _ruff(content: bytes, version: str = "py315") -> list[SyntaxError] | None:
    """Return a list of at most one syntax error, or `None` if Ruff did not finish."""
    report = _limited(
        [find_ruff_bin(), *_RUFF, f"--target-version={version}"], decode_source(content).encode()
    )
    if not report:
        return None
    if (start := report.find("{")) < 0:
        return []
    first = json.JSONDecoder().raw_decode(report, start)[0]
    return [SyntaxError(first["message"], (None, first["location"]["row"], None, None))]


def _limited(command: Sequence[str], content: bytes) -> str:
    """Return the start of a parser's output, which is empty if the parser passed its limit of memory or time."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
        source.write(content)
        source.seek(0)
        deadline = time.monotonic() + limits.PARSER_SECONDS
        env = {name: value for name, value in os.environ.items() if not name.startswith("RUFF_")}
        with subprocess.Popen(
            command, stdin=source, stdout=output, stderr=subprocess.DEVNULL, env=env
        ) as parser:
            try:
                # An rlimit would count the address space that Ruff reserves and never uses.
                while parser.poll() is None:
                    memory = psutil.Process(parser.pid).memory_info().rss
                    if memory > limits.PARSER_BYTES or time.monotonic() > deadline:
                        return ""
                    time.sleep(0.005)
            finally:
                parser.kill()
        output.seek(0)
        return output.read(2**16).decode(errors="replace")
