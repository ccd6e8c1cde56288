import pytest
from runs import curves, small, summary, toy, train

from habitus import InputError
from habitus.orchestration.config.files import read_config
from habitus.orchestration.config.planning import make_plan

IMPALA = {"kind": "impala", "hidden": [16], "lstm_size": 16, "unroll": 5, "learning_rate": 0.01}


@pytest.mark.parametrize(("memory", "solved"), [(16, True), (0, False)])
@pytest.mark.slow
def test_only_with_memory_does_it_recall_a_cue(out, memory, solved):
    train(small((toy("Recall"), 5000), control={**IMPALA, "lstm_size": memory}, evaluation={"episodes": 32}), out)
    assert (summary(out)["final_return"]["recall"] == 1) == solved


@pytest.mark.parametrize("synchronous", [True, False])
def test_in_rounds_every_step_is_learned_from_with_the_weights_that_took_it(out, synchronous):
    config = small((toy("Chain"), 1210), control={**IMPALA, "synchronous": synchronous}, actors={"count": 3, "envs": 2})
    train(config, out, "replay.shards=3")
    assert (summary(out)["steps"], summary(out)["updates"]) == (1210, 1210 // 40)
    assert (max(value for _, value in curves(out)["control/off_policy"]) < 1e-5) == synchronous


def test_a_time_limit_is_no_termination(out):
    task = {**toy("Constant", length=10**6), "time_limit": 3}
    task["wrappers"] = [{"id": "gymnasium.wrappers:DiscretizeAction", "kwargs": {"bins": 2}}]
    train(small((task, 4000), control={**IMPALA, "discount": 0.8, "lstm_size": 0}), out)
    assert curves(out)["control/value"][-1][1] == pytest.approx(1 / (1 - 0.8), abs=0.2)


@pytest.mark.parametrize(
    ("task", "override", "message"),
    [
        ("Chain", "action_repeat=2", "action_repeat must be 1"),
        ("Chain", "control.batch_size=100", "would learn nothing"),
        (
            "Chain",
            "representation={kind: lambda_features, compose: {enabled: true}}",
            r"off-policy learning .* Use sac\.",
        ),
        ("Chain", "default_policy={kind: rpo, distill_after: 1}", "must be below 1"),
    ],
)
def test_what_makes_no_sense_is_refused(task, override, message):
    with pytest.raises(InputError, match=message):
        make_plan(read_config(small((toy(task), 400), control=IMPALA), [override]))
