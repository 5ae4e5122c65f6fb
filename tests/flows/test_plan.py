import json

from research.flows import plan

NOISY = 'echo "{\\"score\\": $((1000 + $(od -An -N1 -tu1 /dev/urandom) % 64 + RESEARCH_SEED % 1000))}"'


def test_a_plan_gives_the_noise_and_a_forecast_and_costs_no_attempt(lab):
    lab.write(*(lab.entry(f"idle-{i}", script=NOISY) for i in range(20)))
    (found,) = plan(lab.queue, rounds=20)

    assert {row["arm"] for row in lab.reps()} == {"baseline"}
    assert (found.n_runs, len(found.hypotheses), found.pairing_helps) == (40, 20, True)
    assert 7 < found.noise < 35  # Uniform over 64 values has a standard deviation of 18.5.
    assert found.noise < found.smallest_effect < 8 * found.noise
    assert 20 < found.runs[0] <= found.runs[1] <= found.runs[2]
    assert {verdict.provenance.attempt for verdict in lab.run(max_runs=40).values()} == {1}


def test_a_plan_sees_drift_and_a_broken_baseline(lab):
    clock = 'sleep 0.02; echo "{\\"score\\": $(cut -d" " -f1 /proc/uptime)}"'
    lab.write(lab.entry("drifts", script=clock), lab.entry("broken", script="exit 4"))
    done = lab.cli("plan")
    drifting, broken = json.loads(done.stdout)
    assert done.returncode == 1
    assert drifting["drift"] > 0
    assert "exited with 4" in broken["problem"]
