"""Several benchmarks give one headline."""


def test_compare_gives_the_geometric_mean_in_its_sentence_and_its_table(lab):
    scenario = '[[scenarios]]\nid="{0}"\ncommand=["cat","{0}"]\nmetricsFrom={{regex="([0-9]+)"}}\n'
    metrics = 'metrics=[{name="ms",direction="lower-is-better"}]\n'
    lab.commit(a="100", b="100", **{"research.toml": metrics + scenario.format("a") + scenario.format("b")})
    lab.file("a", "1")
    answer = lab.cli("compare", "main", "--format", "markdown").stdout
    assert "10x as fast in 5 fresh rounds, as the geometric mean of 2 scenarios" in answer
    assert "| a | ms | 100 | 1 | 100x as fast | never varied |" in answer
    assert "| geometric mean | ms |  |  | 10x as fast | never varied |" in answer
