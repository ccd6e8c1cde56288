"""The rules of docs/architecture.md that the import contracts cannot state."""

import ast
import graphlib
import re
from pathlib import Path

import grimp
import pytest

from habitus import extend, losses
from habitus.orchestration.config import catalogue
from habitus.orchestration.config.schema import ROLES

ROOT = Path(__file__).parents[2]
FAMILIES = ("control", "defaults", "detectors", "plasticity", "representations", "retention")
METHODS = sorted(path for family in (*FAMILIES, "bases") for path in (ROOT / "learners" / family).glob("*.py"))


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kind)]


def test_no_module_imports_itself_by_way_of_others():
    """Imports inside functions, and those for type checkers, count too."""
    graph = grimp.build_graph("habitus", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) > 150


@pytest.mark.parametrize("path", METHODS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_method_tests_no_class_and_reads_nothing_private_of_another_object(path):
    tested = [
        ast.unparse(call)
        for call in nodes(path, ast.Call)
        if ast.unparse(call.func) in ("isinstance", "issubclass", "hasattr")
    ]
    assert not [call for call in tested if not re.search(r"(Linear|Normaliser)\)$", call)]
    private = [ast.unparse(node) for node in nodes(path, ast.Attribute) if re.match("_[a-z]", node.attr)]
    assert not [name for name in private if not re.fullmatch(r"(self|super\(\)|torch)\.\w+", name)]


def test_methods_import_only_names_that_are_public():
    public = {"habitus.extend": set(extend.__all__), "habitus.losses": set(losses.__all__)}
    imported = [
        (node.module, alias.name) for path in METHODS for node in nodes(path, ast.ImportFrom) for alias in node.names
    ]
    assert not [name for module, name in imported if name not in public.get(module, {name})]
    assert {module for module, _ in imported} >= public.keys()


def test_the_core_the_engine_the_ledger_and_the_pools_name_no_method():
    names = {name for role in (*ROLES, "addons") for name in catalogue.names(role)} - {
        "none",
        "clear",
        "told",
        "hidden",
    }
    pattern = re.compile(rf"\b({'|'.join(names)}|mdl-c|gpi|plr|ucb|distill\w*|trial)\b", re.IGNORECASE)
    coordinator = ROOT / "orchestration" / "coordinator"
    paths = [*ROOT.glob("core/*.py"), coordinator / "ledger.py", *coordinator.glob("*_pool.py")]
    paths += [ROOT / "learners" / "engine" / f"{name}.py" for name in ("agent", "learner", "updates", "kinds", "parts")]
    assert len(paths) > 20
    assert {path.name: found for path in paths if (found := pattern.findall(path.read_text()))} == {}
