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
from typing import Dict, Iterator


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


def describe(path: str, owner: str) -> Dict[str, object]:
    with open(path, "rb") as file:
        content = file.read()
    is_sampled = (owner == "local" and path.endswith(".py")) or content.startswith(b"#!")
    lines = content.decode(errors="replace").splitlines() if is_sampled else []
    code = {line.strip()[:80] for line in lines if line.strip()[:1] not in ("", "#")}
    sample = sorted(code, key=lambda line: (-len(line), line))[:5]
    return {"path": path, "sha256": hashlib.sha256(content).hexdigest(), "owner": owner, "sample": sample}


def main() -> None:
    split = sys.argv.index("--")
    names, modules = sys.argv[1:split], set(sys.argv[split + 1 :])
    owners: Dict[str, str] = {}
    found: Dict[str, Dict[str, object]] = {}
    for distribution in importlib.metadata.distributions():
        files = {line.rsplit(",", 2)[0] for line in (distribution.read_text("RECORD") or "").splitlines()}
        files = files or set((distribution.read_text("top_level.txt") or "").split())
        owner = "local" if '"dir_info"' in (distribution.read_text("direct_url.json") or "") else "foreign"
        if re.sub("[-_.]+", "-", distribution.metadata["Name"] or "").lower() in names:
            owner = "project"
            modules |= {re.split("[/.]", name)[0] for name in files}
        owners.update({name: owner for name in files if owners.get(name) != "project"})
        for name in files if owner != "foreign" else ():
            script = re.fullmatch(r"(?:\.\./)+bin/([^/]+)", name)
            if script and all(entry.name != script[1] for entry in distribution.entry_points):
                path = os.path.realpath(str(distribution.locate_file(name)))
                if is_installed(path) and os.access(path, os.R_OK):
                    found["../" + script[1]] = describe(path, owner)
    shared = set()
    for module in filter(str.isidentifier, modules):
        for path, name in files_of(module):
            owner = owners.get(name) or owners.get(module, "none")
            if owner == "foreign":
                shared.add(os.path.dirname(name))
            elif is_installed(path) and os.access(path, os.R_OK):
                found[name] = describe(path, owner)
    print(json.dumps({"files": found, "shared": sorted(shared)}))


if __name__ == "__main__":
    main()
