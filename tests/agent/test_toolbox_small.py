import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from research.agent import ToolError
from research.agent.toolbox import calculator, convert_units, current_time


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (" 0.1 +\n0.2", "0.3"),
        ("1 + 2^3 * 2", "17"),
        ("2**100", str(2**100)),
        ("5000000**2", "25000000000000"),
        ("max(sqrt(16), log(8, 2)) + cos(pi)", "3"),
        ("comb(10**6, 2) - factorial(3)", "499999499994"),
        ("round(7 / 3, 2) + round(5, -10**9)", "2.33"),
    ],
)
def test_calculates(expression, value):
    assert calculator(expression) == value


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("9**9**9", "too large"),
        ("pow(9, 10**9)", "too large"),
        ("9**3000 * 9**3000", "too large"),
        ("factorial(10**9)", "too large"),
        ("comb(9**3000, 9000)", "too large"),
        ("1e308 * 10", "too large"),
        ("-" * 1990 + "1", "too deeply"),
        ("1 / 0", "division by zero"),
        ("(-8) ** 0.5", "not a real number"),
        ("'a' * 3", "not a real number"),
        ("x = 2", "not arithmetic"),
        ("1,000 + 1", "not arithmetic"),
        ("pi.real", "not arithmetic"),
        ("print(1)", "not arithmetic"),
        ("", "not arithmetic"),
    ],
    ids=lambda text: text[:20],
)
def test_refuses_what_is_no_cheap_arithmetic(expression, cause):
    with pytest.raises(ToolError, match=cause):
        calculator(expression)


def test_converts_units():
    assert convert_units(36, "km/h", "m/s") == "36 kilometer / hour = 10 meter / second"
    assert convert_units(100, "°C", "degF") == "100 degree_Celsius = 212 degree_Fahrenheit"
    assert convert_units(1, "MiB", "kB") == "1 mebibyte = 1048.576 kilobyte"
    assert convert_units(1, "m²", "cm^2").endswith("= 10000 centimeter ** 2")
    assert convert_units(5, "%", "ppm").endswith("= 50000 ppm")
    with pytest.raises(ToolError, match="Cannot convert from 'meter'"):
        convert_units(1, "m", "s")
    with pytest.raises(ToolError, match="no finite value"):
        convert_units(1e308, "km", "mm")
    for unit in ("blorps", "m**9**9**9", "KiB**999999999", "(m", "m/", "3 m", "m + s", "[length]", "'"):
        with pytest.raises(ToolError, match="not a known unit"):
            convert_units(1, unit, "m")


def test_tells_the_time_in_a_zone():
    before = datetime.now(UTC).replace(microsecond=0)
    stamp, day, zone = current_time("asia/kolkata").split()
    told = datetime.fromisoformat(stamp)
    assert before <= told <= datetime.now(UTC)
    assert (told.utcoffset(), day, zone) == (timedelta(hours=5.5), f"({told:%A},", "Asia/Kolkata)")
    assert current_time().endswith(", UTC)")
    assert current_time("New York").endswith("America/New_York)")
    for wrong, hint in {"Europe/Berlinn": "Europe/Berlin", "GMT+2": "Europe/Paris"}.items():
        with pytest.raises(ToolError, match=f"such as {hint}"):
            current_time(wrong)


def test_importing_the_tools_stays_light():
    heavy = {"prefect", "scipy", "pyarrow", "pint", "numpy"}
    script = f"import sys, research.agent.toolbox; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
