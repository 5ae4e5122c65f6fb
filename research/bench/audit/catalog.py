"""The rules' names, and the programs and libraries that they cover."""

import re

DOWNLOAD, WEB, NPM, DATASETS = "download", "web", "npm-install", "datasets"
FORBID, BLOCKED, REFUSED = "forbid", "blocked", "refused-host"
UNRESOLVED, UNFINISHED = "unresolved", "unfinished"
NO_TRACE, CUT, SUBAGENT = "no-trace", "cut-trace", "subagent-trace"
LIFTABLE = (DOWNLOAD, WEB, NPM, DATASETS, REFUSED, UNRESOLVED)
GAPS = frozenset({UNRESOLVED, NO_TRACE, CUT, SUBAGENT, UNFINISHED})
"""The rules that report a gap in what is known, rather than something that was done."""


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def program(path: str) -> str:
    """Return a program's plain name, such as `pip` for `/usr/bin/pip3.12`."""
    name = path.rpartition("/")[2]
    name = match[1] if (match := _VERSIONED.fullmatch(name)) else name
    return _ALIASES.get(name, name)


_VERSIONED = re.compile(r"(python|pypy|ipython|pip|wget)[\d.]*t?")
_ALIASES = {"pypy": "python", "ipython": "python", "py.test": "pytest", "yarnpkg": "yarn", "pnpx": "npx"}
DATA_PACKAGES = words("""
    datasets huggingface huggingface-hub huggingface-cli hf hf-transfer hf-xet kaggle kagglehub openml
    tensorflow-datasets tfds-nightly ucimlrepo ir-datasets modelscope opendatasets torchtext pmlb mlcroissant
    transformers evaluate
""")
"""The packages that fetch data sets. The last two install `huggingface-hub` with them."""
DATA_PROGRAMS = words("hf huggingface-cli datasets-cli kaggle tfds openml ir_datasets modelscope")
DATA_MODULES = words("""
    datasets huggingface_hub kaggle kagglehub openml tensorflow_datasets ucimlrepo ir_datasets modelscope
    opendatasets pmlb mlcroissant
""")
DATA_CALLS = re.compile(
    r"sklearn\.datasets\.fetch_\w+|seaborn\.load_dataset|nltk\.download|statsmodels\..*\.get_rdataset"
    r"|(tensorflow\.)?keras\.datasets\.\w+\.load_data|torchtext\.datasets\.\w+|gensim\.downloader\.load"
)
NPM_INSTALLS = {
    "npm": words("install i in add ci clean-install install-test it install-ci-test cit update up upgrade"),
    "pnpm": words("install i add update up upgrade dlx fetch"),
    "yarn": words("install add up upgrade dlx global"),
    "bun": words("install i add a update"),
}
