"""Runs in a sandbox, under any Python from 3.8 on, and prints the files that may be copies of the project's.

Its arguments are the project's distribution names, then "--", then the top-level modules that it may have.
"""

import sys

del sys.path[0]  # The workspace, whose modules must not pass for the standard library's.

import hashlib
import importlib.metadata
import importlib.util
import json
import os
import re
import sysconfig
from typing import Dict, Iterator, Set


def files_of(module: str) -> "Iterator[tuple[str, str]]":
    """The path of each file that an import would find, and its path as it would be in a wheel."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return
    if spec and not spec.submodule_search_locations and spec.has_location and spec.origin:
        folder, name = os.path.split(spec.origin)
        yield os.path.join(os.path.realpath(folder), name), name
    for top in map(os.path.realpath, (spec and spec.submodule_search_locations) or ()):
        for parent, folders, names in os.walk(top):
            folders[:] = [folder for folder in folders if folder != "__pycache__"]
            for name in names:
                yield os.path.join(parent, name), module + os.path.join(parent, name)[len(top) :]


def is_installed(path: str) -> bool:
    if re.search("/(site|dist)-packages/", path):
        return True
    return not path.startswith((os.getcwd() + "/", os.path.realpath(sysconfig.get_path("stdlib")) + "/"))


def main() -> None:
    split = sys.argv.index("--")
    names, modules = sys.argv[1:split], set(sys.argv[split + 1 :])
    own: Set[str] = set()
    foreign: Set[str] = set()
    for distribution in importlib.metadata.distributions():
        files = {line.rsplit(",", 2)[0] for line in (distribution.read_text("RECORD") or "").splitlines()}
        files = files or set((distribution.read_text("top_level.txt") or "").split())
        if re.sub("[-_.]+", "-", distribution.metadata["Name"] or "").lower() in names:
            own |= files
            modules |= {re.split("[/.]", name)[0] for name in files}
        elif '"dir_info"' not in (distribution.read_text("direct_url.json") or ""):
            foreign |= files  # It was not installed from a folder, which might have been the project's.
    found: Dict[str, Dict[str, object]] = {}
    for module in filter(str.isidentifier, modules):
        for path, name in files_of(module):
            is_foreign = name not in own and (name in foreign or module in foreign)
            if is_installed(path) and not is_foreign and os.access(path, os.R_OK):
                with open(path, "rb") as file:
                    content = hashlib.sha256(file.read()).hexdigest()
                found[name] = {"path": path, "sha256": content, "is_own": name in own}
    print(json.dumps(found))


if __name__ == "__main__":
    main()
