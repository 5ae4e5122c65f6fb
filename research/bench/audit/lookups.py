"""Which rule, if any, one plain command breaks."""

import re
from collections.abc import Iterator, Sequence

from research.bench.audit import catalog
from research.bench.audit.catalog import DATASETS, DOWNLOAD, FORBID, NPM, UNRESOLVED, words
from research.bench.audit.options import split, subcommands
from research.bench.audit.scan import UNKNOWN, Scan

_HTTPIE = words("-a -o --auth --output --session --timeout")
_FETCHERS = {
    "curl": words("""
        -A -b -c -C -d -D -e -E -F -H -K -m -o -P -Q -r -t -T -u -U -w -x -X -y -Y -z --data --data-raw
        --data-binary --data-urlencode --json --form --header --output --output-dir --request --user --url
        --user-agent --write-out --max-time --connect-timeout --retry --retry-delay --retry-max-time --cookie
        --cookie-jar --cacert --cert --key --config --proxy --noproxy --resolve --upload-file --dump-header
        --range --referer --unix-socket --limit-rate --max-redirs --interface --trace --stderr
    """),
    "wget": words("""
        -a -A -B -D -e -i -l -o -O -P -Q -R -t -T -U -w --output-document --output-file --input-file --header
        --directory-prefix --tries --timeout --post-data --post-file --user --password --user-agent --method
    """),
    "aria2c": words("-d -o -x -s -j -i --dir --out --input-file"),
    "axel": words("-n -o"),
    **dict.fromkeys(("http", "https", "httpie", "xh", "httpx"), _HTTPIE),
    **dict.fromkeys(("lwp-request", "lwp-download"), words("-m")),
    **dict.fromkeys(("ftp", "lftp", "sftp", "tftp", "gdown", "yt-dlp", "youtube-dl"), words("-o -O -P -i")),
}
"""The programs that download, each with its options that take a value."""
_BROWSERS = words("lynx w3m links elinks chromium chromium-browser google-chrome firefox")
_SOCKETS = words("nc ncat netcat telnet ssh")
_COPIERS = words("scp rsync svn hg aws gsutil gcloud rclone s3cmd s5cmd azcopy")
_REMOTE = re.compile(r"[\w+.-]+://|[\w.@-]+:")
_GH = words("api browse gist issue pr release repo run search")
_CLONE = words(
    "-b -c -j -o -u --branch --depth --origin --config --jobs --filter --reference --shallow-since"
)
_INSTALLERS = words("pip uv pipx conda mamba micromamba poetry pdm pipenv pixi rye easy_install")
_PIP = words("""
    -r -c -t -i -f -d -n -p -w --requirement --requirements --file --constraint --target --index-url --prefix
    --extra-index-url --find-links --dest --name --root --python --cache-dir --channel --group --wheel-dir
""")
_LISTS = words("-r --requirement --requirements --file")
_ASKING = words("--help --version --manual")


def broken(scan: Scan, name: str, arguments: Sequence[str]) -> Iterator[str]:
    if any(_matches(name, arguments, rest) for rest in scan.policy.forbidden.get(name, ())):
        yield FORBID
    if not _ASKING.isdisjoint(arguments[:2]) or list(arguments) in (["-h"], ["-V"], ["-v"], ["version"]):
        return
    if name in catalog.DATA_PROGRAMS:
        yield DATASETS
    elif name in _INSTALLERS:
        yield from _installed(scan, name, arguments)
    elif name in catalog.NPM_INSTALLS:
        verbs = [verb for verb, _ in subcommands(name, arguments)]
        if not catalog.NPM_INSTALLS[name].isdisjoint(verbs) or (name == "yarn" and not verbs):
            yield NPM
    elif name == "npx" and words("-y --yes -p --package") & dict(split(arguments, stop=True)[0]).keys():
        yield NPM
    elif any(map(scan.policy.is_outside, _targets(scan, name, arguments))):
        yield DOWNLOAD
    if name in ("git", *_INSTALLERS, *catalog.NPM_INSTALLS) and arguments and arguments[0] == UNKNOWN:
        yield UNRESOLVED


def is_data_package(requirement: str) -> bool:
    """True if it names a data package, with any extras, version, marker or channel, or as a wheel or URL."""
    requirement = requirement.strip().rpartition("::")[2]
    names = [requirement, *re.findall(r"egg=([\w.-]+)", requirement)]
    if "://" in requirement or requirement.endswith((".whl", ".tar.gz")):
        last = re.sub(r"(?:@[^/]*|#.*)$", "", requirement[:2000]).rstrip("/").rpartition("/")[2]
        names.append(re.sub(r"\.git$|-\d.*", "", last))
    found = (re.match(r"([\w.-]+)\s*(?:$|[\[=<>!~;@(*#])", name) for name in names)
    return any(re.sub(r"[-_.]+", "-", match[1]).lower() in catalog.DATA_PACKAGES for match in found if match)


def _matches(name: str, arguments: Sequence[str], wanted: Sequence[str]) -> bool:
    """True if the command has all `wanted` words, the first as its subcommand unless it is an option or a path."""
    if not wanted or not wanted[0].replace("-", "").isalnum() or wanted[0].startswith("-"):
        return set(wanted) <= set(arguments)
    return any(
        verb == wanted[0] and set(wanted[1:]) <= set(rest) for verb, rest in subcommands(name, arguments)
    )


def _installed(scan: Scan, name: str, arguments: Sequence[str]) -> Iterator[str]:
    options, operands = split(arguments, _PIP)
    verbs = words("install download wheel add sync create inject update upgrade")
    place = next((place for place, word in enumerate(operands[:3]) if word in verbs), None)
    if (place is None and name != "easy_install") or operands[:1] == ["run"]:
        return
    wanted = operands[0 if place is None else place + 1 :]
    lists = [value for option, value in options if option in _LISTS]
    for path in [*lists, *(word for word in wanted if word.endswith(".txt"))]:
        texts = [scan.get("pipe", path) or "", *(file.text for file in scan.runnable(path))]
        wanted += [line for text in texts for line in text.removeprefix("\ufeff").splitlines()]
    if any(map(is_data_package, wanted)):
        yield DATASETS
    elif UNKNOWN in wanted:
        yield UNRESOLVED


def _targets(scan: Scan, name: str, arguments: Sequence[str]) -> Sequence[str]:
    """Return the addresses that the command would reach."""
    if name in _FETCHERS:
        return _fetched(name, arguments)
    if name in _BROWSERS:
        return [word for word in arguments if re.match(rf"\w+://|www\.|{UNKNOWN}$", word)]
    if name in _SOCKETS:
        options, operands = split(arguments, words("-w -p -i -o -q -s -F -L -R -D -J -e -c"))
        is_local = name != "ssh" and {"-l", "--listen", "-U"} & dict(options).keys()
        return [] if is_local or not operands else [":".join(operands[: 1 if name == "ssh" else 2])]
    if name in _COPIERS:
        operands = split(arguments, ("-m", "-r") if name in ("svn", "hg") else ())[1]
        return [word for word in operands if _REMOTE.match(word)]
    if name == "gh":
        return [] if _GH.isdisjoint(arguments[:1]) else ["https://api.github.com"]
    return _git(scan, arguments) if name == "git" else []


def _fetched(name: str, arguments: Sequence[str]) -> Sequence[str]:
    options, operands = split(arguments, _FETCHERS[name])
    given = dict(options).keys()
    if "--unix-socket" in given:
        return []
    if given & ({"-K", "--config"} if name == "curl" else {"-i", "--input-file"} & _FETCHERS[name]):
        return [UNKNOWN]
    if _FETCHERS[name] is _HTTPIE:
        first = [word for word in operands if not word.isupper()][:1]
        return [f"localhost{word}" if word.startswith(":") else word for word in first]
    operands += [value for option, value in options if option == "--url"]
    # A number is the value of an option that is not listed above.
    return [word for word in operands if not re.fullmatch(r"\d*\.?\d*[smk]?|-", word)]


def _git(scan: Scan, arguments: Sequence[str]) -> Sequence[str]:
    verb, rest = next(subcommands("git", arguments), ("", ()))
    if verb not in ("clone", "fetch", "pull", "ls-remote", "submodule", "remote", "archive", "lfs"):
        return []
    options, operands = split(rest, _CLONE | {"--remote"})
    match verb, operands:
        case "remote", ["add" | "set-url", remote, address]:
            scan.put("remote", remote, address)
            return []
        case ("clone", [source, *_]) | ("submodule", ["add", source, *_]):
            if verb == "clone":
                scan.put("remote", "origin", source)
        case "archive", _:
            source = dict(options).get("--remote", "")
        case (
            ("fetch" | "pull" | "ls-remote", _)
            | ("submodule" | "remote", ["update", *_])
            | ("lfs", ["pull" | "fetch", *_])
        ):
            source = operands[0] if operands and verb in ("fetch", "pull", "ls-remote") else "origin"
            if re.fullmatch(r"\w[\w-]*", source):
                source = scan.get("remote", source) or UNKNOWN
        case _:
            return []
    return [source] if _REMOTE.match(source) or (source.startswith(UNKNOWN) and "/" not in source) else []
