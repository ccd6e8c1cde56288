"""`make` with a Python that habitus cannot be installed with."""

import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def make(folder, *arguments):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    # A `make` that runs these tests would pass its own variables on.
    return subprocess.run(["env", "-u", "MAKEFLAGS", "make", *arguments], cwd=folder, capture_output=True, text=True)


def python(path, minor):
    """A stand-in that runs `-c` programs as that version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, {minor}, 0); $2"\n')
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("minor", [10, 13])
def test_a_wrong_python_is_refused_before_anything_is_made(tmp_path, minor):
    ended = make(tmp_path, "demo", f"PYTHON={python(tmp_path / 'python', minor)}", "VENV=.venv")
    assert ended.returncode and "PYTHON=python3.11" in ended.stderr
    assert not (tmp_path / ".venv").exists()


def test_an_environment_that_has_a_wrong_python_is_not_used(tmp_path):
    python(tmp_path / ".venv" / "bin" / "python", 13)
    (tmp_path / ".venv" / "bin" / "pip").touch()
    ended = make(tmp_path, "demo", f"PYTHON={sys.executable}", "VENV=.venv")
    assert ended.returncode and "Remove .venv" in ended.stderr


@pytest.mark.parametrize("name", ["torch", "ray", "dm-control"])
def test_a_library_whose_private_names_are_used_is_held_to_what_is_tested(name):
    required = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    (allowed,) = [own.specifier for own in required if own.name == name]
    major, minor = map(int, metadata.version(name).split(".")[:2])
    assert metadata.version(name) in allowed
    assert f"{major}.{minor + 1}.0" not in allowed
