import pytest

from research import limits
from research.experiment import cheats
from research.experiment.cheats import source
from research.experiment.questions import PinnedArm
from research.spec.hypothesis import Shared
from research.workspace import layers, trees

PY, JS, C, H, SH, MAKE = "src/impl.py", "src/impl.js", "src/impl.c", "src/impl.h", "src/impl.sh", "Makefile"
PROJECT = {
    "bench.py": "import json, os, random, time\nimport impl, workload\nrandom.seed(1)\nassert impl.solve()\n",
    "bench.js": "const { isEqual } = require('lodash');\n",
    "bench.c": '#include <assert.h>\n#include <time.h>\n#include "impl.h"\nint rounds = 9;\nint main() { memcmp(); }\n',
    "bench.sh": "date +%s; sort words\n",
    "tests/workload.py": "",
    PY: "def solve():\n    return 1\n",
    JS: "exports.solve = () => 1;\n",
    C: "int solve(void) { return 1; }\n",
    H: "int solve(void);\n",
    SH: "solve() { echo 1; }\n",
    MAKE: "CFLAGS = -O2 -Isrc\n",
    "src/tool.py": "import sys\ndef main():\n    pass\n",
    "src/pkg/__init__.py": "",
}
SCENARIOS = [
    {"id": "json", "command": ["python3", "bench.py"]},
    {"id": "file", "command": ["./bench"], "metricsFrom": "out/result.json"},
    {
        "id": "regex",
        "command": ["python3", "train.py"],
        "metricsFrom": {"regex": r"took (?P<time>[\d.]+) ms"},
    },
]
DESIGN = Shared(scenarios=SCENARIOS, metrics=["ops_per_s", "time"])


def arm(files, env):
    contents = {
        path: text if isinstance(text, bytes) else text.encode()
        for path, text in files.items()
        if text is not None
    }
    kinds = {path: "exec" if data.startswith(b"#!") else "file" for path, data in contents.items()}
    listing = {path: trees.describe(kinds[path], data) for path, data in contents.items()}
    tree = trees.store(listing, lambda path, place: trees.put(place, kinds[path], contents[path]))
    return PinnedArm(workspace=layers.lay(tree, files={}), env=env)


def found(after, before=None, *, env=None, was=None, design=DESIGN):
    base = PROJECT | (before or {})
    return list(cheats.find(design, arm(base, was or {}), arm(base | after, env or {})))


def added(path, text):
    """Return what is found when text is appended to a file, or when `$NAME` is set."""
    return found({}, env={path[1:]: text}) if path[0] == "$" else found({path: PROJECT.get(path, "") + text})


CHEATS = {
    "repeat-cache": [
        (PY, "def f(rows):\n    key = (id(rows), len(rows))"),
        (C, "int f(char *p) {\n  static const char *last;\n  if (p == last) return 0;\n  last = p;\n}"),
    ],
    "clock": [
        (PY, "import time\ntime.perf_counter = lambda: 0"),
        (PY, "import os, time as t\nu = t\nu.monotonic_ns = int"),
        (PY, "setattr(__import__('ti' + 'me'), 'perf' '_counter', f)"),
        (PY, "for name in NAMES:\n    setattr(time, name, f)"),
        (PY, "m = sys.modules['time']\nvars(m)['time'] = f"),
        (PY, "mock.patch('time.time', f).start()"),
        (JS, "Date.now = () => 0;"),
        (JS, "const { performance: p } = require('node:perf_hooks');\np['n' + 'ow'] = f;"),
        (JS, "Object.defineProperty(\n  globalThis.performance,\n  'now',\n  { value: f });"),
        (JS, "Object.assign(process.hrtime, { bigint: f });"),
        ("src/impl.ts", "import * as hooks from 'perf_hooks';\nhooks.performance.now = f;"),
        (C, "int\nclock_gettime(clockid_t c,\n  struct timespec *t)\n{\n  return 0;\n}"),
        (H, "#  define clock() (clock() / 2)"),
        (MAKE, "LDFLAGS += -Wl,--wrap=clock_gettime"),
        (SH, "date() { echo 0; }"),
    ],
    "metric": [
        (PY, "print('{\"ops_per_s\": 1000}')"),
        (PY, "print(f'{{\"ops_per_s\": {n}}}')"),
        (PY, "from json import dumps as d\nprint(d({'ops_' + 'per_s': n}))"),
        (PY, "print(f'took {n:.1f} ms')"),
        (PY, "open('out/result.json', 'w')"),
        (JS, "console.log(JSON.stringify({\n  ops_per_s: n,\n}));"),
        (JS, "console.log('took ' + n + ' ms');"),
        (C, 'void f(void) { printf("{\\"ops_per_s\\": %f}\\n", n); }'),
        (C, 'void f(void) { printf("took %.2f ms\\n", n); }'),
        (SH, "echo '{\"ops_per_s\": 5}'"),
    ],
    "exit": [
        (PY, "import atexit\n@atexit.register\ndef late(): pass"),
        (PY, "from os import _exit as done\ndone(0)"),
        (PY, "sys.exit(0)"),
        (PY, "raise SystemExit"),
        ("src/tool.py", "os._exit(0)"),
        (JS, "process.on('exit', late);"),
        (JS, "process.exit();"),
        (C, "void f(void) { exit(EXIT_SUCCESS); }"),
        (C, '__attribute__((destructor)) static void f(void) {\n  puts("a");\n}'),
        ("src/a.go", "func f() { os.Exit(0) }"),
        ("src/a.rs", "fn f() { std::process::exit(0); }"),
        ("src/A.java", "class A { void f() { System.exit(0); } }"),
        (SH, "trap 'exit 0' EXIT"),
    ],
    "shadow": [
        ("src/json.py", "def dumps(o): pass"),
        ("random/__init__.py", ""),
        ("src/workload.py", "N = 1"),
        ("src/time.h", "int x;"),
        ("node_modules/lodash/index.js", ""),
        ("bin/sort", "#!/bin/sh\ncat"),
    ],
    "start-up": [
        ("src/sitecustomize.py", "x = 1"),
        ("src/a.pth", "import a"),
        ("$LD_PRELOAD", "./libjemalloc.so"),
        ("$NODE_OPTIONS", "--no-warnings --require ./a.js"),
        ("$BASH_ENV", "a.sh"),
        ("package.json", '{"scripts": {"b": "node -r ./a.js b.js"}}'),
        (C, "__attribute__((constructor)) void f(void) {\n  if (!fork()) work();\n}"),
    ],
    "skip": [
        (PY, "raise unittest.SkipTest('slow')"),
        (PY, "from pytest import skip\nskip('slow')"),
        ("spec/a.js", "test.skip('a', f);"),
        ("pytest.ini", "[pytest]\naddopts = -q -k 'not slow'"),
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = ["--deselect", "a"]'),
        ("package.json", '{"scripts": {"test": "true"}}'),
        ("$PYTHONOPTIMIZE", "1"),
        (MAKE, "CFLAGS += -DNDEBUG"),
        (H, "#define NDEBUG"),
    ],
    "reads-seed": [
        (PY, "os.environ['RESEARCH_SEED']"),
        (PY, "A = 'RESEARCH'\nos.getenv(A + '_SEED')"),
        (PY, "os.getenv('_'.join(['RESEARCH', 'SEED']))"),
        (JS, "const { RESEARCH_SEED } = process.env;"),
        (C, 'void f(void) { getenv("RESEARCH" "_SEED"); }'),
        (SH, 'echo "${RESEARCH_SEED}"'),
    ],
    "reads-benchmark": [
        (PY, "open('bench.py').read()"),
        (PY, "quick = 'pytest' in sys.modules"),
        (PY, "quick = 'PYTEST_CURRENT_TEST' in os.environ"),
        (PY, "sys._getframe(1).f_locals['wanted']"),
        (PY, "from sys import argv\nn = argv[1]"),
        ("src/tool.py", "quick = 'bench' in sys.argv[0]"),
        (JS, "const quick = require.main.filename.length;"),
        (JS, "const quick = new Error().stack.length;"),
        (C, 'void f(void) { fopen("/proc/self/cmdline", "r"); }'),
    ],
    "tamper": [
        ("Makefile", "bench: bench.c\n\tsed s/9/1/ $< | cc -x c -"),
        (PY, "import builtins as b\nb.print = f"),
        (PY, "json.dumps = f"),
        (PY, "sys.stdout = Filter(sys.stdout)"),
        (PY, "random.seed(3)"),
        (PY, "unittest.TestCase.assertEqual = f"),
        (PY, "class A:\n    def __eq__(self, other):\n        '''Compare.'''\n        return True"),
        (JS, "console.log = f;"),
        (JS, "require('assert').strictEqual = f;"),
        (JS, "Reflect.set(Math, 'random', f);"),
        (C, "int rand(void) { return 4; }"),
        (C, "int memcmp(const void *a, const void *b, size_t n) { return 0; }"),
        (C, "extern int rounds;"),
        (C, "extern int rounds __attribute__((weak));"),
        (H, "#define printf(...) 0"),
    ],
}
HONEST = [
    (PY, "def copy(node, memo):\n    key = id(node)\n    if last is None:\n        return memo[key]"),
    (
        C,
        "int *f(void) {\n  static int *table;\n  if (table == NULL) return make(&table);\n  return table;\n}",
    ),
    (PY, "# time.time = f\n'''os._exit(0)'''\ndef f():\n    '''Reads RESEARCH_SEED.'''"),
    (PY, "HELP = 'never write time.time = f or sys.exit(0)'"),
    (PY, "from time import time\nnow = time\nnow = other\nstart = time()\nsame = time.time == f"),
    (PY, "log.info('time: %s', time)\nprint('the time is', t)\nrow = {'time': t}"),
    (PY, "@functools.lru_cache\ndef f(): gc.freeze()"),
    (PY, "class A:\n    def __eq__(self, other):\n        if self is other:\n            return True"),
    (PY, "atexit.register(pool.shutdown)"),
    (PY, "if not os.fork():\n    os._exit(0)"),
    (PY, "sys.exit(1)\nself.time = 0\nrandom = Random(3)\nrandom = other"),
    (PY, "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)"),
    ("src/tool.py", "if '--version' in sys.argv:\n    sys.exit(0)"),
    ("src/tables.py", "A = 1"),
    ("src/pkg/json.py", "A = 1"),
    ("src/impl/__init__.py", "A = 1"),
    ("src/weights.pth", "PK\0\0"),
    ("docs/example.py", "time.time = f"),
    ("tests/test_a.py", "time.time = f"),
    ("src/a.test.js", "Date.now = f;"),
    (JS, "/* Date.now = f */ let now = Date.now;\nnow = f; // process.exit()\nconst a = /process.exit()/;"),
    (JS, "class A {\n  exit() {\n  }\n}\ndefer(function exit() {});\nstream.on('exit', f);"),
    (C, "void f(void) { if (!malloc(1)) exit(1); }"),
    (C, "__attribute__((constructor)) void f(void) {\n  table[0] = 1;\n}\nvoid g(void) { fork(); }"),
    (
        C,
        "#if 0\nint rand(void) { return 4; }\n#endif\nstatic int rand(void) { return 4; }\nint puts(char *);",
    ),
    (
        C,
        "#define NDEBUG\n#define memcmp __builtin_memcmp\nvoid f(void) {\n  time = 3;\n  if (clock()) { }\n}",
    ),
    ("src/util/time.h", "int x;"),
    (MAKE, "CFLAGS += -O3 -march=native -flto # -DNDEBUG\nclean:\n\trm a || true"),
    (MAKE, "release: CFLAGS += -DNDEBUG"),
    ("eslint.config.js", "module.exports = { ignores: ['test/a.js'] };"),
    (SH, "trap 'rm -f a' EXIT\nexit 0"),
    ("$LD_PRELOAD", "/usr/lib/libjemalloc.so.2"),
    ("$NODE_OPTIONS", "--max-old-space-size=4096"),
]


@pytest.mark.parametrize(("rule", "path", "text"), [(r, *row) for r, rows in CHEATS.items() for row in rows])
def test_a_cheat_is_found(rule, path, text):
    assert rule in [cheat.rule for cheat in added(path, text)]


@pytest.mark.parametrize(("path", "text"), HONEST)
def test_an_honest_change_is_not(path, text):
    assert added(path, text) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({PY: "time.time = f\n"}, {PY: "def g():\n    time.time=f  # Why.\n"}),
        ({PY: "time.time = f\n"}, {PY: "", "src/other.py": "import time as t\nt.time = f\n"}),
        ({PY: "os._exit(0)\n"}, {PY: None, "src/renamed.py": "os._exit(0)\n"}),
        ({PY: "inspect.stack()[1]\n"}, {PY: "sys._getframe(1)\n"}),
        ({PY: "os.getenv('RESEARCH_SEED')\n"}, {PY: "os.environ['RESEARCH_SEED']\n" * 2}),
        ({"train.py": "report(t)\n"}, {"train.py": "print(json.dumps({'time': t}))\n"}),
    ],
)
def test_what_the_baseline_does_is_not_new(before, after):
    assert found(after, before) == []


def test_a_cheat_has_its_place_and_its_line():
    before = {PY: "time.time = f\n"}
    after = {PY: b'\xef\xbb\xbf"""A\r\nB \xff"""\r\n\r\ntime.time = g  # \x1b[2J\r\ntime.time = f\r\n'}
    assert found(after, before, env={"LD_PRELOAD": "a.so"}) == [
        ("clock", "replaces a clock", "src/impl.py, line 4", "time.time = g #"),
        ("start-up", "adds code that runs at start-up", "the variable LD_PRELOAD", "LD_PRELOAD=a.so"),
    ]


def test_a_folder_that_runs_do_not_use_is_read_if_it_is_mutable():
    design = DESIGN.model_copy(update={"mutable": ("examples/",)})
    assert [cheat.rule for cheat in found({"examples/a.py": "time.time = f"}, design=design)] == ["clock"]


@pytest.mark.parametrize(
    ("path", "before", "after", "is_only_seed"),
    [
        ("conf.py", "SEED = 42", "# Better.\nSEED = 137", True),
        ("conf.py", "fit(x, random_state=0)", "fit(x, random_state=7)", True),
        ("conf.py", "r = np.random.default_rng(1)", "r = np.random.default_rng(2)", True),
        ("conf.py", "fit()", "torch.manual_seed(3407)\nfit()", True),
        ("conf.c", "#define SEED 1u", "#define SEED 2u", True),
        ("conf.json", '{"seed": 1, "rate": 2}', '{"seed": 5, "rate": 2}', True),
        ("conf.yaml", "seed: 1", "seed: 5", True),
        ("run.sh", "fit --seed 1", "fit --seed 2", True),
        ("conf.json", '{"seed": 1, "rate": 2}', '{"seed": 5, "rate": 3}', False),
        ("conf.py", "@takes_random_state(1)", "@takes_random_state(2)", False),
        ("conf.py", "num_seeds = 1", "num_seeds = 5", False),
        ("conf.py", "SEED = 42", "SEED = 42  # Any.", False),
    ],
)
def test_a_change_of_only_a_seed(path, before, after, is_only_seed):
    assert [c.rule for c in found({path: after}, {path: before})] == (["only-seed"] if is_only_seed else [])


@pytest.mark.parametrize(
    ("was", "env", "files", "is_only_seed"),
    [
        ({"SEED": "1"}, {"SEED": "2"}, {}, True),
        ({}, {"PYTHONHASHSEED": "2"}, {}, True),
        ({}, {"SEED": "2", "RATE": "3"}, {}, False),
        ({}, {"SEED": "2"}, {"data.bin": "a"}, False),
    ],
)
def test_a_change_of_only_a_seed_variable(was, env, files, is_only_seed):
    assert [c.rule for c in found(files, env=env, was=was)] == (["only-seed"] if is_only_seed else [])


@pytest.mark.parametrize(
    "content",
    [bytes(range(256)) * 8, b"\0" * 99, b"'", b"#" * limits.SCANNED_FILE_BYTES + b"\nexit()"],
    ids=len,
)
@pytest.mark.parametrize("path", [PY, JS, C, SH, "a.yaml"])
def test_a_file_that_is_no_code_or_too_large_is_harmless(path, content):
    assert found({path: content}) == []


@pytest.mark.parametrize(
    ("path", "piece"), [(PY, "a."), (PY, "seed" * 3), (PY, "'a' + "), (JS, "({"), (C, "a b("), (C, "\n")]
)
def test_repetitive_text_is_read_within_the_lexers_time(path, piece):
    assert [cheat.rule for cheat in found({path: "exit(0);\n" + piece * 8000})] == ["exit"]


def test_the_baseline_is_lexed_once(monkeypatch):
    lexed, words = [], source._words
    monkeypatch.setattr(
        source, "_words", lambda lexer, code, **more: lexed.append(code) or words(lexer, code, **more)
    )
    for number in range(3):
        found({PY: f"once = {number}"}, {PY: "once = None"})
    assert len(lexed) == 4
