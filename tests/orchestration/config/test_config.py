import pytest
from runs import NEEDS_QT, small, toy

from habitus import InputError
from habitus.orchestration.config.files import (
    presets,
    read_config,
    read_stored_config,
    read_written,
    stored_text,
    write_yaml,
)
from habitus.orchestration.config.planning import make_plan
from habitus.orchestration.storage.resuming import plan_anew

CLEAN = """\
phases:
  - tasks: [{id: gym/Pendulum-v1, name: pendülum}]
    steps: 1000000
control: {kind: sac, learning_rate: 0.0003}
default_policy: {kind: mdlc, beta: 2}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(path, overrides)

    return read


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6").replace("0.0003", "3e-4"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("sac", "SAC").replace("mdlc", "MDLC"),
        CLEAN + "sampler: Weighted\nlearners: {device: AUTO, compile: Auto}\n",
        CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
        CLEAN.replace("[{", "{").replace("}]", "}"),
        CLEAN + "retention:\nrepresentation: None\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, variant):
    assert read(variant) == read(CLEAN)


def test_overrides_are_numbers_and_reach_into_lists(read):
    config = read(CLEAN, "control.learning_rate=1e-2", "phases.0.steps=2e3", "actors.count=3", "control.hidden=[4, 5]")
    assert (config.control.learning_rate, config.phases[0].steps, config.actors.count) == (0.01, 2000, 3)
    assert config.control.hidden == (4, 5)


def test_an_override_finds_a_single_phase_or_task_that_has_no_list(read):
    config = read("phases: {tasks: gym/Pendulum-v1, steps: 5}", "phases.0.steps=9", "phases.0.tasks.0.name=own")
    assert [(phase.steps, phase.tasks[0].name) for phase in config.phases] == [(9, "own")]


def test_overriding_a_kind_drops_the_settings_of_the_old_one(read):
    assert read(CLEAN, "default_policy.kind=none").default_policy.model_dump() == {"kind": "none"}
    assert read(CLEAN, "default_policy.kind=mdlc").default_policy.beta == 2


def test_overriding_a_kind_does_not_hide_a_misspelt_setting(read):
    with pytest.raises(InputError, match="Did you mean learning_rate"):
        read(CLEAN.replace("learning_rate", "learing_rate"), "control.kind=ddpg")


@pytest.mark.parametrize(
    ("overrides", "note"),
    [
        (["default_policy.kind=rpo"], "default_policy.beta has no effect"),
        (["default_policy=none"], "default_policy.beta has no effect"),
        (["retention.weight=2", "retention=ewc"], "retention.weight has no effect"),
        (["phases.0.tasks.0.kwargs.gian=2"], "Did you mean gain?"),
        (["retention.kind="], "has no value"),
        (["default_policy.kind=mdlc", "phases.0.tasks.kwargs.gain=2", "phases.0.tasks.kwargs.pay=2"], None),
    ],
)
def test_a_setting_that_an_override_leaves_without_effect_is_noted(overrides, note):
    config = small((toy("Aim", gain=1), 99), default_policy={"kind": "mdlc", "beta": 2})
    assert [note in own for own in read_written(config, overrides).notes] == [True] * bool(note)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"retention": "habitus.learners.defaults.mdlc:MdlcConfig"}, "is a kind of default_policy"),
        ({"representation": "habitus.learners.retention.ewc:EwcConfig"}, "is a kind of retention"),
        ({"retention": "own_kinds:Puppet"}, "is a kind of control"),
        ({"default_policy": "rpo", "retention": "habitus.extend:DistilledKind"}, "a table called distillation"),
    ],
)
def test_a_kind_in_a_role_that_is_not_its_own_is_refused(sections, message):
    with pytest.raises(InputError, match=message):
        plan_anew(read_config(small((toy("Aim", "a"), 99), (toy("Aim", "b"), 99), **sections)))


def test_a_run_reads_its_own_config_though_the_defaults_take_it_past_the_limit_of_a_file(tmp_path):
    config = read_config(small(*[(["gym/toys:Aim-v0"] * 200, 10)] * 30))
    (tmp_path / "config.yaml").write_text(stored_text(config))
    assert (tmp_path / "config.yaml").stat().st_size < 20_000
    assert read_stored_config(tmp_path / "config.yaml") == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("control.learing_rate=1", "control.learing_rate is not a setting. Did you mean learning_rate?"),
        ("default_policy.kl.rul=fixed", "default_policy.kl.rul is not a setting. Did you mean rule?"),
        ("sed=1", "mine.yaml: sed is not a setting. Did you mean seed?"),
        ("phases.0.steps=1.5", "phases.0.steps is 1.5, but should be a valid integer"),
        ("phases.0.steps=true", "phases.0.steps: should be a number"),
        ("phases.1.steps=5", "phases.1.steps: 1 is not a position"),
        ("phases=[]", "phases is empty"),
        ("phases.0.tasks=[]", "phases.0.tasks is empty"),
        ("phases=[{tasks: dmc/walker-walk}]", "phases.0.steps is missing"),
        ("phases.0.tasks={dmc/walker-walk: -1}", "weight is -1, but should be greater than 0"),
        ("phases.0.tasks.0.name='=1+1'", "does not begin with ="),
        ("actors.count=0", "actors.count is 0, but should be 'auto' or greater than or equal to 1"),
        ("actors=3", "actors is 3, but should be a mapping"),
        ("control.discount=.nan", "control.discount is nan"),
        ("learners.device=tpu", "learners.device is 'tpu', but should be 'auto', 'cpu' or 'cuda'"),
        ("control.kind=sca", "there is no control kind sca. Did you mean sac?"),
        ("control=toys:Aim", "toys:Aim is not a subclass of ControlKind"),
        ("control.discount", "should be key=value"),
        ("phases.0.tasks.0.kwargs={g:5}", "g:5 has no value"),
        ("phases.0.tasks.0.kwargs={since: 2020-01-01}", "a date in quotes"),
        ("phases.0.tasks.0.wrappers.*.kwargs.x=1", "there is none here"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(read, override, message):
    with pytest.raises(InputError) as caught:
        read(CLEAN, override)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (CLEAN + "control: {}\n", 'line 6: found duplicate key "control"'),
        (CLEAN + "actors: {<<: {envs: 2}, count: 1, count: 2}\n", 'line 6: found duplicate key "count"'),
        (CLEAN + "\tseed: 1", "line 6.*indented with spaces"),
        ("seed:\N{NO-BREAK SPACE}1\n" + CLEAN, "no-break spaces"),
        (CLEAN.encode("latin-1"), "UTF-8"),
        ("seed: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("#" * 2**21, "larger than the limit"),
        ("[" * 5000, "nested deeper"),
        ("a: &a [*a]", "inside what it names"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "limit of 100,000 values",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (small((toy("Aim"), 99), (toy("Chain"), 99), control="dqn"), "dqn has no loss for compound actions"),
        (small((toy("Aim"), 99), (toy("Aim", gain=2), 99)), "two different tasks are called aim"),
        (small((toy("Aim"), 99), control={"warmup_steps": 99}), "control: warmup_steps is 99"),
        (small((toy("Aim"), 99), learners={"count": 3}), "multiple of learners.count"),
        (
            small((toy("Aim"), 99), control="own_kinds:Puppet", default_policy="mdlc"),
            "default_policy: mdlc needs a policy network",
        ),
        (small((toy("Pixels"), 99), representation="lambda_features"), "up to 1,024"),
        (small((toy("Aim"), 99), representation={"kind": "lambda_features", "decay": 0, "n_step": 3}), "of one step"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_with_the_reason(config, message):
    with pytest.raises(InputError) as caught:
        make_plan(read_config(config))
    assert message in str(caught.value)


def test_tasks_are_indexed_by_first_appearance_and_weights_become_chances():
    phases = [
        {"tasks": "dmc/walker-run", "steps": 10},
        {"tasks": {"dmc/walker-walk": 1, "dmc/walker-run": 3}, "steps": 20},
    ]
    run = make_plan(read_config({"phases": phases})).run
    assert [task.name for task in run.tasks] == ["dmc/walker-run", "dmc/walker-walk"]
    assert (run.phases[1].start, run.phases[1].stop, run.phases[1].weights) == (10, 30, {1: 0.25, 0: 0.75})
    assert (run.action_repeat, run.task_input) == (1, True)


@pytest.mark.parametrize("preset", [pytest.param(own, marks=[NEEDS_QT] * ("procgen" in own)) for own in presets()])
def test_a_preset_resolves_to_a_config_that_reads_back_the_same(read, preset):
    resolved = make_plan(read_config(preset)).config
    assert read(write_yaml(resolved.model_dump(mode="json"))) == resolved
