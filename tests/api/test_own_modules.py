"""Two projects may each have a module of one name, and a project may move or change."""

import importlib
import shutil
import sys

import gymnasium
import pytest
from cutting import contents
from runs import saved, small, train

import habitus
from habitus import InputError, RunError

ENVS = """
import gymnasium, numpy as np
import wages

class Shift(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, ({width},))
    action_space = gymnasium.spaces.Box(-{bound}, {bound}, (1,))

    def reset(self, *, seed=None, options=None):
        self.seed = seed
        return np.zeros({width}, np.float32), {{}}

    def step(self, action):
        return np.zeros({width}, np.float32), wages.pay(self.seed), True, False, {{}}

gymnasium.register("Shift-v0", "shifts:Shift")
"""
PHASE = {"id": "gym/shifts:Shift-v0", "name": "shift"}, 20


def project(folder, pay=1, width=2, bound=1):
    folder.mkdir(exist_ok=True)
    (folder / "shifts.py").write_text(f"# It pays {pay}.\n" + ENVS.format(width=width, bound=bound))
    (folder / "wages.py").write_text(f"def pay(seed):\n    return {pay}\n")
    return folder


@pytest.fixture
def restart(monkeypatch):
    """Leaves as little of the projects as a new process would have."""
    path = list(sys.path)

    def restart(folder):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "path", [str(folder), *path])
        monkeypatch.setattr("habitus.orchestration.storage.user_modules._REGISTERED", {})
        forget()

    def forget():
        for name in ("shifts", "wages"):
            sys.modules.pop(name, None)
        gymnasium.registry.pop("Shift-v0", None)
        importlib.invalidate_caches()

    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield restart
    forget()


@pytest.fixture
def mine(tmp_path, restart, out):
    restart(project(tmp_path / "mine"))
    train(small(PHASE), out)
    return tmp_path / "mine"


@pytest.mark.filterwarnings("ignore:.*Overriding environment")
@pytest.mark.parametrize("imported", [False, True])
def test_a_run_is_evaluated_with_its_own_modules_and_the_program_keeps_its(mine, tmp_path, restart, out, imported):
    restart(project(tmp_path / "other", pay=-7))
    if imported:
        importlib.import_module("shifts")
    run = habitus.load(out)
    assert run.evaluate() == run.evaluate() == {"shift": 1}
    assert [trace.rewards.sum() for trace in run.probe().play(1)] == [1]
    env = gymnasium.make("shifts:Shift-v0").unwrapped
    env.reset()
    assert env.step(None)[1] == -7


def test_a_moved_project_is_known_by_its_code(mine, tmp_path, restart, out, caplog):
    moved = mine.rename(tmp_path / "moved")
    shutil.copytree(out, moved / "runs" / "one")
    restart(project(tmp_path / "other", pay=-7))
    assert habitus.load(moved / "runs" / "one").evaluate() == {"shift": 1}
    restart(tmp_path / "other")
    run = habitus.load(out)
    assert run.act([0, 0]).shape == (1,)
    with pytest.raises(InputError, match=r"other/shifts\.py is other code"):
        run.evaluate()
    restart(moved)
    assert (habitus.load(out).evaluate(), caplog.text) == ({"shift": 1}, "")


def test_a_module_that_has_changed_is_used_with_a_warning(mine, restart, out, caplog):
    restart(project(mine, pay=2))
    assert habitus.load(out).evaluate() == {"shift": 2}
    assert "shifts.py has changed" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"), [({"width": 1}, "had 2 numbers.*has 1 numbers"), ({"bound": 2}, r"action\.low = \(-1")]
)
def test_a_task_whose_spaces_have_changed_is_refused_everywhere(mine, restart, out, change, message):
    restart(project(mine, **change))
    before = contents(out)
    for use in (habitus.load(out).evaluate, habitus.load(out).probe, lambda: train(small(PHASE, PHASE), out)):
        with pytest.raises(InputError, match=message):
            use()
    assert contents(out) == before


def test_episodes_that_fail_leave_no_mean(mine, restart, out):
    (mine / "wages.py").write_text("def pay(seed):\n    return 1 / (not seed or seed % 4 > 0)\n")
    restart(mine)
    with pytest.raises(RunError, match=r"since \d of its 16 episodes failed.*ZeroDivisionError"):
        habitus.load(out).evaluate(episodes=16)


def test_a_resume_from_another_project_is_refused(mine, tmp_path, restart, out):
    restart(project(tmp_path / "other", pay=-7))
    with pytest.raises(InputError, match=r"was trained with .*mine/shifts\.py"):
        train(small(PHASE, PHASE), out)


def test_a_config_takes_the_module_beside_it_before_that_of_the_working_directory(tmp_path, restart, out):
    config = saved(small(PHASE), project(tmp_path / "mine"))
    restart(project(tmp_path / "other", pay=-7))
    assert train(config, out).summary["final_return"] == {"shift": 1}
    with pytest.raises(InputError, match="the config lies beside another"):
        train(saved(small(PHASE), tmp_path / "other"), tmp_path / "second")
