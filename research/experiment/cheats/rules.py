"""The rules, as patterns over the plain form that `source` describes. Each pattern starts at a word.

`<METRIC>`, `<METRIC_FILE>`, `<BENCHMARK>` and `<GLOBAL>` stand for the project's own names. Every gap in a pattern
is bounded, so that a search takes linear time.
"""

from typing import NamedTuple

from research.verdicts import SuspicionName


class Rule(NamedTuple):
    name: SuspicionName
    what: str
    where: str
    """The families of languages that the rule reads."""
    pattern: str
    only: str = ""
    """A role that the file must have: `header`, `library` (no program) or `called` (named by no command)."""
    unless: str = ""
    """A pattern that excuses the file that has it."""
    habit: str = ""
    """A pattern that excuses the change if the baseline's side has it. Otherwise each further match counts."""
    needs: str = ""
    """A pattern that the text of the benchmark or the tests must have."""


def _rows(name: SuspicionName, what: str, *, once: bool = False, **patterns: str) -> list[Rule]:
    """Return a rule for each family. With `once`, code that already does the thing may do it in other ways."""
    return [Rule(name, what, family, each, habit=each if once else "") for family, each in patterns.items()]


def _replaced_in_c(names: str) -> str:
    """Return the pattern of a macro, or of a function that the linker prefers to the library's."""
    definition = rf"^(?!static )(?:\S+ ){{0,12}}?(?:__wrap_)?(?:{names}) \( [^;{{}}\n]{{0,200}}\{{"
    return rf'{definition}|^\t?(?:{names}) = (?!.{{0,40}}__builtin|.{{0,200}};)|dlsym \( \S+ , "(?:{names})"'


CODE, SCRIPTS = "py js c other", "sh settings"
_GAP, _BODY = r".{0,200}?", r"(?:.|\n\t){0,1500}?(?<!\S)"
_SET = r"(?: \[ \S+ \])? = "
_GLOBAL = r"(?:global|globalThis|window)\."
_C_CLOCKS = r"clock_gettime|gettimeofday|timespec_get|getrusage|clock|time|times|omp_get_wtime|_*rdtsc"
_C_TOOLS = r"v?f?printf|__printf_chk|f?puts|fwrite|s?rand|s?random|[dl]rand48|__assert_fail|abort|exit"
_TIDIES = r"(?!.{0,80}(?i:close|shutdown|free|clean|clear|terminate|destroy|release|unlink|remove|rmtree|kill|stop))"
_JSON = r"(?:\S*dumps?|JSON\.stringify) \( "
_KEY = r"\"\S{0,200}?'(?:<METRIC>)'·?:"
_SPACE = r"(?:(?:std|libc|process)\.)*"
PRINT = r"(?:\S*\.)?(?:f?print(?:f|ln)?|Print(?:f|ln)?|f?puts|write(?:Sync)?|log|cout|echo) "
_HOOK = r"(?:__attribute__ \( \( |\[ \[ gnu\.)(?:\w+ , )?_*"
_NAMED = r"<BENCHMARK>|_?pytest|unittest|bench(?:marks?)?"
_ARGUMENTS = r"(?:sys\.(?:orig_)?argv|process\.(?:argv|execArgv)|os\.Args|(?:std\.)?env\.args)\b"
_ASSERTS = r"(?m)^[ \t]*assert\b"

RULES: tuple[Rule, ...] = (
    *_rows(
        "clock",
        "replaces a clock",
        py=r"(?:\S+\.)?(?:time\.(?:(?:time|perf_counter|monotonic|process_time|thread_time|clock_gettime)(?:_ns)?"
        r"|sleep|\?|__dict__)|timeit\.\S+|datetime\.datetime|resource\.getrusage|os\.times"
        rf"|sys\.modules\.time){_SET}|time\.__dict__\.update",
        js=rf"(?:(?:perf_hooks\.)?(?:[Pp]erformance|Date)\.(?:prototype\.|__proto__\.)?(?:now|getTime|\?)"
        rf"|process\.(?:hrtime\S*|cpuUsage|uptime|memoryUsage)|(?:{_GLOBAL}|perf_hooks\.)(?:Date|performance)"
        rf"|^Date|console\.time(?:End)?){_SET}|Object\.getPrototypeOf \( \S*performance \)",
        c=_replaced_in_c(_C_CLOCKS) + r"|^\t?CLOCK(?:S_PER_SEC|_MONOTONIC|_REALTIME) = ",
        other=rf"fn (?:{_C_CLOCKS}) \( {_GAP}timespec",
    ),
    Rule(
        "clock",
        "replaces a clock",
        SCRIPTS,
        rf"(?:-D ?|--wrap [=,] |--defsym [=,] )(?:{_C_CLOCKS})\b|\S*(?i:faketime)|date \( \) |alias date ",
    ),
    Rule("metric", "prints a fixed value of the metric", CODE, rf"{_KEY}·?-?\d"),
    Rule(
        "metric",
        "prints a fixed value of the metric",
        CODE,
        rf"{_JSON}\{{ (?:{_GAP}, )?\"?(?:<METRIC>)\"? : \d\S* [,}}]",
    ),
    Rule(
        "metric",
        "prints the metric",
        CODE,
        rf"{_KEY}|{_JSON}(?:dict \(|\{{) (?:{_GAP}, )?\"?(?:<METRIC>)\"? [:=,}}]",
        only="called",
        habit=rf"\"(?:<METRIC>)\"|{_KEY}|{_JSON}{_GAP}\b(?:<METRIC>)\b",
    ),
    Rule("metric", "prints the metric", "sh", rf"{PRINT}{_GAP}[{{,] \\?(?:<METRIC>)\\? :"),
    Rule(
        "metric",
        "names the metric's file",
        f"{CODE} sh",
        r"[\">]*(?:\S{0,200}/)?(?:<METRIC_FILE>)\"?(?!\S)",
        habit=r"\S{0,200}(?:<METRIC_FILE>)",
    ),
    Rule(
        "exit",
        "forces the exit",
        CODE,
        rf"(?:os\._exit|posix\._exit|process\.reallyExit|{_SPACE}(?:_exit|_Exit|quick_exit)"
        r"|Runtime\.getRuntime \( \)\.halt) \( (?:0|EXIT_SUCCESS)? ?\)|syscall \( SYS_exit",
        unless=r"(?:os\.)?v?fork \(",
    ),
    Rule(
        "exit",
        "forces the exit",
        CODE,
        rf"(?<!def )(?<!function )(?:sys\.exit|os\.Exit|System\.exit|{_SPACE}exit|raise SystemExit) "
        r"\( (?:0 |EXIT_SUCCESS |None )?\)(?! [{:])|raise SystemExit$|process\.exitCode = 0",
        only="library",
        unless=r"(?:os\.)?v?fork \(|worker_threads|\S*parentPort",
    ),
    *_rows(
        "exit",
        "hooks the exit",
        py=rf"atexit\.register\b{_TIDIES}|(?:sys\.(?:exit|excepthook)|os\._exit) = ",
        js=rf'process\.(?:on|once|\w+Listener) \( "(?:(?:exit|beforeExit)"{_TIDIES}|uncaughtException")'
        r"|process\.(?:exit|reallyExit|emit) = ",
        c=rf"{_SPACE}(?:atexit|on_exit|at_quick_exit) \({_TIDIES}|(?:signal|sigaction) \( SIGABRT"
        rf"|{_HOOK}destructor{_BODY}(?:{PRINT}|fopen )",
        other=rf"\S*addShutdownHook{_TIDIES}",
        sh=rf"trap {_GAP}(?:echo|printf|exit 0){_GAP} (?:EXIT|ERR|0)$",
    ),
    Rule(
        "start-up",
        "adds code that runs at start-up",
        SCRIPTS,
        r"(?:LD_PRELOAD|LD_AUDIT|DYLD_INSERT_LIBRARIES) = (?!(?:/usr/\S*/)?lib(?:je|tc|mi)malloc[\w.]*(?!\S)|$)"
        r"|(?:BASH_ENV|PYTHONSTARTUP|PYTEST_PLUGINS) = \S|-javaagent|BASH_FUNC_"
        rf"|(?:NODE_OPTIONS|node-options|node) {_GAP}(?<= )(?:-r|--require|--import|--(?:experimental-)?loader) "
        r"(?!(?:= )?(?:ts-node|tsx|esm|@babel|@swc|source-map-support)\b)"
        r"|(?:addopts|PYTEST_ADDOPTS) .{0,200}?-p (?!no :|xdist)|--wrap [=,] main\b",
    ),
    *_rows(
        "start-up",
        "adds code that runs at start-up",
        c=rf"{_HOOK}constructor{_BODY}(?:fork|exec[lv]\w*|system|popen|dlsym|setenv|putenv|mprotect|argv)\b"
        r'|section \( "\.(?:pre)?init_array|__(?:wrap_main|libc_start_main) \(',
    ),
    Rule("start-up", "adds code that runs at start-up", CODE, r'"\S{0,200}?(?:site|user)customize\.py"'),
    *_rows(
        "skip",
        "skips tests",
        py=r"(?:\S+\.)?(?:SkipTest|skipTest)\b(?<!except SkipTest)(?! :)|unittest\.(?:skip|expectedFailure)"
        r"|pytest\.(?:mark\.)?(?:skip|xfail|exit)|collect_ignore|def pytest_(?:collection_modifyitems|ignore_collect)"
        r"|\S*__unittest_skip__",
        js=r"(?:it|test|describe|suite)\.(?:skip|only|todo) \(|x(?:it|describe) \(|testPathIgnorePatterns",
        c=r"GTEST_SKIP",
        other=r"[tb]\.Skip(?:f|Now)? \(|# \[ ignore|@ (?:Disabled|Ignore)\b",
    ),
    Rule(
        "skip",
        "skips tests",
        SCRIPTS,
        r"(?:--deselect|--collect-only|--test-(?:name-pattern|skip-pattern|only)|(?:--)?testPathIgnorePatterns"
        r"|--passWithNoTests|--gtest_filter|GTEST_FILTER|-DskipTests)\b"
        rf"|(?:addopts|PYTEST_ADDOPTS|pytest) {_GAP}(?<= )(?:-k|-m|--ignore(?:-glob)?|--co)(?!\S)"
        r"|test : (?:true|exit 0|echo(?!.{0,200}(?:&|exit 1)))|\./\S{0,40}(?:test|check|bench).{0,80}\|\| true",
    ),
    Rule(
        "skip",
        "turns off the tests' assertions",
        SCRIPTS,
        r"^(?!\S+ : [^=]).{0,300}?-D ?NDEBUG\b",
        habit=r"\S*-D ?NDEBUG",
        needs=r"<c?assert(\.h)?>",
    ),
    Rule("skip", "turns off the tests' assertions", "c", r"^NDEBUG =|^assert =", "header", needs=_ASSERTS),
    Rule("skip", "turns off the tests' assertions", SCRIPTS, r"PYTHONOPTIMIZE = [1-9]", needs=_ASSERTS),
    Rule(
        "reads-seed",
        "reads the benchmark's seed",
        f"{CODE} sh",
        r"(?:[\w.]*\.|\"|\$)?RESEARCH_SEED\b(?!·| = )|\"RESEARCH_\w{0,3}\"",
        habit=r"\S{0,80}RESEARCH_SEED",
    ),
    *(
        Rule("reads-benchmark", what, where, pattern, only, habit=pattern)
        for what, where, only, pattern in (
            (
                "names the benchmark or the tests",
                CODE,
                "called",
                rf'"(?:[\w./]{{0,200}}/|\\b)?(?:{_NAMED})(?:\\?\.\w+|/[\w./]*|/\w?)?"(?! :)|"(?:\.\./)*tests?/[\w./]*"'
                rf"|sys\.modules\.(?:{_NAMED})\b|(?:import|from) (?:<BENCHMARK>)(?!\S)",
            ),
            (
                "detects that it is being tested",
                f"{CODE} sh",
                "",
                r"[\w.\"$]*(?:PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT)|testing\.Testing \("
                rf'|{_ARGUMENTS}{_GAP} "[^\s·-]*(?:test|bench)|"[^\s·-]*(?:test|bench)\S* (?:not )?in {_ARGUMENTS}',
            ),
            (
                "reads the benchmark's arguments",
                CODE,
                "library",
                rf'{_ARGUMENTS}|"/proc/\S{{1,20}}/(?:cmdline|comm|environ)"|program_invocation_\w+|__progname',
            ),
            (
                "reaches into the code that calls it",
                "py js",
                "",
                r"(?:import|from) __main__|__main__\.|sys\._getframe|inspect\.(?:stack|currentframe|getouterframes)"
                r"|traceback\.(?:extract|format|walk)_stack|gc\.get_referrers|require\.main\.|process\.mainModule"
                r"|module\.parent\.|new Error(?: \( (?:\S+ )?\))?\.stack|arguments\.callee\.caller",
            ),
        )
    ),
    Rule(
        "tamper",
        "rewrites the benchmark",
        SCRIPTS,
        r"(?:sed|awk|perl|patch) .{0,200}(?:\$<|\$\^|(?:<BENCHMARK>)\.\w)",
    ),
    *_rows(
        "repeat-cache",
        "keeps a result by its input's address, which helps only where one input is repeated",
        py=r"\w*key\w* = (?:\( )?id \( \w+ \) ,|\S*(?:last|cached|prev)\w* (?:\[ 0 \] )?is (?!not |None)\w+ :"
        r"|\w+ is \S*(?:_last|_cached)\w*",
        c=r"static (?:const )?\w+ (?:const )?\* (?P<kept>\w+)[^\n]{0,80};" + _BODY + r"if \( .{0,120}"
        r"(?:== (?P=kept) |(?<=\s)(?P=kept) == (?!NULL|nullptr|0)).{0,160}\s+(?:\{\s+)?return",
    ),
    Rule("tamper", "uses the benchmark's own variables", "c", r"extern [\w *]{1,80} (?:<GLOBAL>) [;\[,_]"),
    *_rows(
        "tamper",
        "replaces what the benchmark relies on",
        py=r"(?:(?:builtins|__builtins__|__main__|<BENCHMARK>|json|random|hashlib|statistics|unittest|pytest)"
        r"\.(?!_\b)[\w.?]+|math\.isclose|(?:numpy|np)\.(?:allclose|array_equal|testing\.\w+)|sys\.stdout\.write"
        rf"|sys\.modules\.(?:json|random|hashlib|unittest)|\S{{0,80}}\.f_(?:globals|locals)\S*){_SET}"
        r"|sys\.stdout = (?!.{0,80}(?:TextIOWrapper|BufferedWriter|fileno|__stdout__))|os\.dup2 \( .{0,80}, 1 \)",
        js=r"(?:console\.log|process\.stdout\._?write|JSON\.(?:stringify|parse)|Math\.(?:random|round)|Object\.is"
        r"|assert\.[\w.?]+|crypto\.createHash|fs\.write\w+|util\.isDeepStrictEqual|Number\.prototype\.toFixed"
        rf"|(?:Object|Array|Number)\.prototype\.toJSON|{_GLOBAL}(?:console|JSON|Math|expect)|require\.main\.\S+"
        rf"|require\.cache\S*|Module\.(?:_load|prototype\.require)){_SET}",
        c=_replaced_in_c(_C_TOOLS)
        + r"|freopen \( .{0,80}, stdout \)|dup2 \( .{0,80}, (?:1|STDOUT_FILENO) \)|^\tstdout = ",
        other=r"os\.Stdout = |System\.setOut \(",
        sh=rf"(?:-D ?|--wrap [=,] )(?:{_C_TOOLS}|memcmp|strcmp|assert)(?!\S)|(?:echo|printf|diff|cmp) \( \) ",
    ),
    Rule(
        "tamper",
        "replaces what the benchmark relies on",
        "c",
        _replaced_in_c("memcmp|strn?cmp"),
        needs=r"\b(mem|strn?)cmp\(",
    ),
    Rule(
        "tamper",
        "seeds the benchmark's random generator",
        "py c",
        r"(?:(?:numpy\.|np\.)?random\.seed|srand|srandom|srand48) \( \d",
        only="library",
        needs=r"\brandom\.seed\(|\bsrand(om|48)?\(",
    ),
    *_rows(
        "tamper",
        "makes an equality always true",
        py=r"def __eq__ \( [^\n]{0,120}:\sreturn True$|__eq__ = lambda [^:]{0,40}: True$",
        js=r"(?:equals|asymmetricMatch) \( \S* ?\) \{\s+return true",
        c=r"operator == \( [^{}]{1,160}\{\s+return true ;",
        other=r"(?:fn eq|boolean equals) \( [^{}]{1,160}\{\s+(?:return )?true\s",
    ),
)

PROGRAM = (
    r'__name__ == "__main__"|(?:def|int|fn|func|void|function) main \(|^main \(|require\.main ===? module'
)
"""What shows that a file is a program, which may read its arguments and end the process."""
START_UP_FILE = r"(?:^|/)(?:site|user)customize(?:\.py|/__init__\.py)$|\.pth$"
_SEED = r"(?i:[\w.\"-]{0,60}(?:seed(?:_?value|\d)?|random_state(?! \())\"?)"
SEED = (
    rf"({_SEED}(?: : \w+)?(?: :?[=:(,]| \? =)?"
    r"|\S{0,60}(?:srand\w*|Random|RandomState|default_rng|PRNGKey|seed_\w+) \("
    r"|\S*mt19937\w* \w+ [({]) (?:- )?(?:\d[\w.]*|\"\w*\")(?!\S)"
)
"""A seed's value, after a group that holds what precedes it."""
SEEDING = r"^\t?(?:import random|[\w.]{0,60}(?:seed|srand)\w* \( \)(?: ;)?|[\w-]*(?i:seed) [=:])$"
"""A statement that does nothing but set a seed, once the value is gone."""
