"""What a call into a Python library means: a lookup, a command, a write or a value."""

import posixpath
import re
import shlex
import textwrap
from collections.abc import Mapping, Sequence

from research.bench.audit import catalog, commands, files, python, shell
from research.bench.audit.catalog import DATASETS, DOWNLOAD
from research.bench.audit.scan import UNKNOWN, Scan
from research.bench.audit.values import Named, Value, as_text, as_words, shell_words

_VERBS = "get|post|put|patch|delete|head|options|request|stream|urlopen|ws_connect"
_REQUEST = re.compile(
    rf"(requests|httpx|aiohttp|urllib3|httplib2|curl_cffi\.requests|cloudscraper)"
    rf"(\.api|(\.\w+)?\.(\w*(Session|Client|Manager)|session|Http|create_scraper)\(\))?\.({_VERBS})"
    r"|(six\.moves\.)?urllib2?(\.request)?\.(urlopen|urlretrieve|build_opener\(\)\.open)"
    r"|(wget|gdown)\.download|pooch\.retrieve|torch\.hub\.(download_url_to_file|load_state_dict_from_url|load)"
    r"|(tensorflow\.)?keras\.utils\.get_file|torchvision\.datasets\.utils\.download_url"
)
_CONNECTION = re.compile(
    r"(http\.client|httplib)\.HTTPS?Connection|urllib3\.HTTPS?ConnectionPool|ftplib\.FTP(_TLS)?"
    r"|socket\.create_connection|socket\.socket\(\)\.connect(_ex)?|asyncio\.open_connection"
)
_READER = re.compile(
    r"(pandas|polars|geopandas|dask\.dataframe)\.(read|scan)_\w+|numpy\.(loadtxt|genfromtxt)|fsspec\.open"
    r"|git\.Repo\.clone_from|webbrowser\.open|(playwright|selenium)\..*\.(goto|get)"
)
"""The functions that take either a path or a URL."""
_SHELL = re.compile(
    r"os\.(system|popen)|subprocess\.get(status)?output|asyncio\.create_subprocess_shell|pexpect\.(run|spawn)"
    r"|get_ipython\(\)\.(system|getoutput)"
)
_PROCESS = re.compile(r"subprocess\.(run|call|check_call|check_output|Popen)|pty\.spawn")
_PIP = re.compile(r"pip(\._internal(\.cli\.main)?)?\.main")


def call(scan: Scan, called: Named, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    name = called.name.removeprefix("builtins.")
    first = given[0] if given else UNKNOWN
    text = as_text(first)
    if _is_data(name, named):
        scan.flag(DATASETS, f"{name}({text if given else ''})")
    elif (address := _address(name, called.about, given, named)) is not None:
        if address.startswith(UNKNOWN) and _CONNECTION.fullmatch(name):  # Most sockets are local.
            scan.unresolved(f"the host is not known: {name}")
        elif scan.policy.is_outside(address):
            scan.flag(DOWNLOAD, f"{name}({address})")
    elif _SHELL.fullmatch(name):
        shell.run(scan, text if given else as_text(named.get("cmd", named.get("command", UNKNOWN))))
    elif _PROCESS.fullmatch(name):
        words = as_words(named.get("args", first))
        stdin = as_text(named["input"]) if "input" in named else None
        uses_shell = named.get("shell", "False") != "False"
        commands.run(scan, ["sh", "-c", *words] if uses_shell else words, stdin)
    elif match := re.fullmatch(r"os\.(exec|spawn|posix_spawn)[lvpe]*|asyncio\.create_subprocess_exec", name):
        words = [word for value in given[1 if match[1] == "spawn" else 0 :] for word in as_words(value)]
        commands.run(scan, words[:1] + words[2 if match[1] else 1 :])
    elif _PIP.fullmatch(name):
        commands.run(scan, ["pip", *as_words(first)])
    else:
        return _plain(scan, name, called.about, given, named)
    return UNKNOWN


def matters(name: str) -> bool:
    """True if a call of this function may be a lookup."""
    if name.partition(".")[0] in catalog.DATA_MODULES:
        return "." in name and not name.endswith("__")
    return any(pattern.fullmatch(name) for pattern in (_REQUEST, _SHELL, _PROCESS, catalog.DATA_CALLS))


def _is_data(name: str, named: Mapping[str, Value]) -> bool:
    if name.startswith("torchvision.datasets.") and named.get("download", "False") != "False":
        return True
    return name.partition(".")[0] in catalog.DATA_MODULES or bool(catalog.DATA_CALLS.fullmatch(name))


def _address(name: str, base: str, given: Sequence[Value], named: Mapping[str, Value]) -> str | None:
    if _REQUEST.fullmatch(name):
        is_second = name.endswith((".request", ".stream", ".get_file")) and not name.startswith("httplib2")
        place = 1 if is_second else 0
        address = as_text(named.get("url", given[place] if len(given) > place else UNKNOWN))
        return address if "://" in address or base == UNKNOWN else base
    if _CONNECTION.fullmatch(name) and (given or "host" in named):
        parts = as_words(named["host"] if "host" in named else given[0]) + [as_text(v) for v in given[1:2]]
        if not parts or parts[0].startswith(("/", "./")) or parts[0].endswith(".sock"):
            return None
        host = f"[{parts[0]}]" if parts[0].count(":") > 1 else parts[0] or "localhost"
        return ":".join([host, *parts[1:2]])
    if _READER.fullmatch(name):
        texts = map(as_text, [*given[:1], *named.values()])
        return next((text for text in texts if re.match(r"(?!sqlite)\w+://|git@", text)), None)
    return None


def _plain(scan: Scan, name: str, about: str, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    first = given[0] if given else UNKNOWN
    text = as_text(first)
    match name:
        case "__import__" | "importlib.import_module" if UNKNOWN not in text:
            whole = name != "__import__" or len(given) > 3 or "fromlist" in named
            return python.imported(scan, text if whole else text.partition(".")[0])
        case "getattr" if isinstance(first, Named) and len(given) > 1:
            return Named(f"{first.name}.{as_text(given[1])}", first.about)
        case "runpy.run_path":
            commands.script(scan, text, "python", (), None)
        case "str" | "compile" | "shutil.which" | "os.fspath" | "os.path.abspath" | "os.path.expanduser":
            return text
        case "list" | "tuple" | "sorted":
            return first
        case "os.getenv" | "os.environ.get":
            known = scan.get("variable", text)
            return str(known[0]) if known else given[1] if len(given) > 1 else UNKNOWN
        case "textwrap.dedent":
            return textwrap.dedent(text)
        case "shlex.split":
            return shell_words(text)
        case "shlex.quote":
            return shlex.quote(text)
        case "base64.b64decode":
            return files.decoded(text)
        case "os.path.join" if given:
            return posixpath.join(*map(as_text, given))[-4096:]
        case "urllib.parse.urljoin" if len(given) > 1:
            return as_text(given[1]) if "://" in as_text(given[1]) else text
        case "open":
            if "w" in as_text(named.get("mode", given[1] if len(given) > 1 else "r")):
                files.store(scan, text, "")
            return Named("open()", text)
        case "open().write" | "pathlib.Path().write_text" | "pathlib.Path().write_bytes":
            files.store(scan, about, text, adds=name == "open().write")
        case "open().read" | "pathlib.Path().read_text":
            return files.content(scan, about)
        case _ if UNKNOWN in name and _REQUEST.fullmatch(name.replace(UNKNOWN, "get")):
            scan.unresolved(f"the function is not known: {name}")
        case _ if "." in name:
            return Named(f"{name}()"[:300], as_text(named.get("base_url", named.get("url", first))))
        case "get_ipython":
            return Named("get_ipython()")
    return UNKNOWN
