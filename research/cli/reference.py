"""The manual's page of options, made from the option models. `make docs` writes it."""

from research import registry
from research.cli.options import spellings
from research.spec.fields import to_camel
from research.spec.option import Declared
from research.spec.options import Options
from research.spec.project import MODEL_OPTIONS

_INTRODUCTION = """# Options

An option has the same meaning as a flag, as a flow's parameter in Python or in the Prefect UI, and as a key in
`research.toml`. A flag or parameter overrides the key. From `[sweep]`, climb and infer take only `resultsDir`,
`sandbox`, `jobs` and `maxUsd`, and bench takes only `resultsDir` and `maxUsd`.

`make docs` generates this page from the option models. `research COMMAND --help` also lists the flags that only shape a
command's output, such as `--format` and `--fail-on`.
"""
_HEADER = "| parameter | flag | key | flows | meaning |\n|---|---|---|---|---|"


def page() -> str:
    """Return the page. Flows that declare an option alike share its row."""
    flows: dict[tuple[str, str, str, str], list[str]] = {}
    for flow in registry.FLOWS.values():
        model = flow.load("options")
        for name, declared in model.declared().items():
            if name in model.model_fields:
                key = f"[{flow.name}] {to_camel(name)}" if model.has_table else ""
            elif name in MODEL_OPTIONS:
                key = f"[model] {to_camel(MODEL_OPTIONS[name])}"
            else:
                key = f"[sweep] {to_camel(name)}" if name in Options.model_fields else ""
            flows.setdefault((name, _flags(name, declared), key, declared.option.help), []).append(flow.name)
    rows = (
        f"| `{name}` | {flags} | {key and f'`{key}`'} | {', '.join(names)} | {text} |"
        for (name, flags, key, text), names in sorted(flows.items())
    )
    return "\n".join([_INTRODUCTION, _HEADER, *rows])


def _flags(name: str, declared: Declared) -> str:
    return ", ".join(f"`{flag}`" for flag in spellings(name, declared)) if declared.option.is_flag else ""


if __name__ == "__main__":
    print(page())
