"""Verdicts rest on what the arms printed: every digit, in one unit."""

BIG = 4200000000000000042


def arms(baseline, treatment):
    return {"baseline": {"env": {"OUT": baseline}}, "treatment": {"env": {"OUT": treatment}}}


def test_a_checksum_is_compared_in_every_digit(lab):
    def entry(name, before, after, **guardrail):
        metrics = ["score", {"name": "sum", "guardrail": 0, **guardrail}]
        printed = arms(f'{{"score": 1, "sum": {before}}}', f'{{"score": 2, "sum": {after}}}')
        return lab.entry(name, script='echo "$OUT"', metrics=metrics, **printed)

    lab.write(
        entry("same", BIG, BIG),
        entry("off-by-one", BIG, BIG - 1),
        entry("one-case", f'{{"a": {BIG}}}', f'{{"a": {BIG + 1}}}'),
        entry("swapped", '{"a": 1, "b": 2}', '{"a": 2, "b": 1}'),
        entry("worse", BIG, BIG + 1, direction="lower-is-better"),
        entry("better", BIG, BIG - 2, direction="lower-is-better"),
        lab.entry("decides", script='echo "$OUT"', **arms(f'{{"score": {BIG}}}', f'{{"score": {BIG + 9}}}')),
    )
    found = lab.run()
    assert {name for name, verdict in found.items() if verdict.verdict == "winner"} == {"same", "better"}
    assert found["worse"].verdict == "loser"
    assert "a float cannot hold" in found["decides"].reason


def test_arms_are_compared_in_the_baselines_unit(lab):
    scenario = {
        "id": "s",
        "command": ["sh", "-c", 'echo "took $OUT"'],
        "metricsFrom": {"regex": r"took ([\d.]+)"},
    }
    common = {"scenarios": [scenario], "metrics": [{"name": "took", "direction": "lower-is-better"}]}
    lab.write(
        lab.entry("slower", **common, **arms("990 ms", "1.4 s")),
        lab.entry("faster", **common, **arms("1.4 s", "700 ms")),
        lab.entry("other", **common, **arms("990 ms", "3 cycles")),
    )
    found = lab.run()
    assert (found["slower"].verdict, found["slower"].mean_treatment) == ("loser", 1400)
    assert (found["faster"].verdict, found["faster"].mean_treatment) == ("winner", 0.7)
    assert (found["other"].verdict, "cannot be converted" in found["other"].reason) == ("failed", True)
