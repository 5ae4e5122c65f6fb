"""A command's options and operands."""

from collections.abc import Collection, Iterator, Sequence


def split(
    arguments: Sequence[str], valued: Collection[str] = (), *, stop: bool = False
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the options with their values, and the operands. With `stop`, the first operand ends the options.

    Unlike `getopt`, it takes an option that it does not know, as one without a value.
    """
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            operands += rest
        elif word in valued:
            options.append((word, next(rest, "")))
        elif word.startswith("--"):
            name, _, value = word.partition("=")
            options.append((name, value))
        elif word.startswith("-") and word != "-":
            for place, letter in enumerate(word[1:], 2):
                if f"-{letter}" in valued:
                    options.append((f"-{letter}", word[place:] or next(rest, "")))
                    break
                options.append((f"-{letter}", ""))
        else:
            operands += [word, *rest] if stop else [word]
    return options, operands


def subcommands(program: str, arguments: Sequence[str]) -> Iterator[tuple[str, Sequence[str]]]:
    """Yield each word that may be the subcommand, with what follows. A word after an option may be its value."""
    if program == "git":
        arguments = split(arguments, ("-C", "-c", "--git-dir", "--work-tree", "--namespace"), stop=True)[1]
    for place, word in enumerate(arguments[:32]):
        if not word.startswith("-"):
            yield word, arguments[place + 1 :]
            if not place or not arguments[place - 1].startswith("-") or "=" in arguments[place - 1]:
                return
