"""The /etc of a bubblewrap sandbox: a copy of the host's harmless settings, as one mount."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from research._util.base_model import digest
from research._util.files import scratch
from research._util.home import state_dir
from research.sandbox.bubblewrap.areas import HOME
from research.workspace import data
from research.workspace.trees import UNPRIVILEGED

# The rest of /etc can hold credentials, such as a package index's in pip.conf.
_COPIED = (
    *("alternatives", "ca-certificates", "fonts", "java*", "ld.so.*", "mime.types", "os-release"),
    *("pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs", "protocols", "services"),
    *("ssl/cert.pem", "ssl/certs"),
)
_WRITTEN = {
    "passwd": f"root:x:0:0::/root:/bin/sh\nsandbox:x:{UNPRIVILEGED}:{UNPRIVILEGED}::{HOME}:/bin/sh\n",
    "group": f"root:x:0:\nsandbox:x:{UNPRIVILEGED}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "resolv.conf": "",
}


def _copy_if_public(source: str, place: str) -> None:
    with suppress(OSError):
        if Path(source).stat().st_mode & 0o004:
            shutil.copy(source, place)


def folder() -> Path:
    """Return the copy's folder, whose name is a fingerprint of its content."""
    sources = [path for pattern in _COPIED for path in sorted(Path("/etc").glob(pattern)) if path.exists()]
    content = {str(source): data.software(source) for source in sources}
    place = state_dir("cache", "etc") / digest([_WRITTEN, content])
    if not place.exists():
        with scratch() as work:
            draft = work / "etc"
            for source in sources:
                target = work / source.relative_to("/")
                target.parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    with suppress(shutil.Error):  # Raised at the end, for folders that cannot be read.
                        shutil.copytree(source, target, symlinks=True, copy_function=_copy_if_public)
                else:
                    _copy_if_public(str(source), str(target))
            draft.mkdir(exist_ok=True)
            for name, text in _WRITTEN.items():
                (draft / name).write_text(text)
                (draft / name).chmod(0o644)
            for parent, _, _ in os.walk(draft):
                Path(parent).chmod(0o755)
            with suppress(OSError):  # Another process made it first.
                draft.rename(place)
    os.utime(place)
    return place
