"""Tells the modules that a config names from another project's modules of the same names."""

import contextlib
import hashlib
import importlib.util
import logging
import pkgutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from habitus.core.errors import InputError
from habitus.orchestration.storage.run_directory import RunDirectory

_NOT_THEIRS = {"habitus", "__main__"}
_REGISTERED: dict[tuple[Path, ...], dict[str, Any]] = {}
"""By their folders, what runs' modules have registered. Gymnasium keeps only the last environment of each id."""


def search_beside(folder: Path | None) -> None:
    """From now on a config can name the modules in its `folder`, and after them those in the working directory."""
    here = Path.cwd()
    if folder and folder.resolve() != here and _names_in([folder]) & _names_in([here]):
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    _search([folder.absolute(), here] if folder else [here])


def check_beside(modules: Iterable[str], folder: Path | None) -> Iterator[str]:
    """Refuses a module that stands in for the one in the config's `folder`, and notes one that hides another."""
    for name, taken in _imported(modules).items():
        beside, here = _source_in(name, [folder] if folder else []), _source_in(name, [Path.cwd()])
        if beside and not _same(beside, taken) and not _is_installed(taken):
            raise InputError(
                f"{name} is imported from {taken}, but the config lies beside another, {beside}. "
                "Rename one of the two, or train in a process that has only one on its path."
            )
        for hidden in {beside, here}:
            if hidden and hidden.is_file() and not _same(hidden, taken):
                yield f"The module {name} is {taken}, and not {hidden}."


def describe_modules(modules: Iterable[str]) -> dict[str, Any]:
    """For the manifest: the folders that they were imported from, and a digest of each that is not installed."""
    sources = _imported(modules)
    return {
        "module_paths": sorted({str(source.parent) for source in sources.values()}),
        "module_digests": {name: _digest(source) for name, source in sources.items() if not _is_installed(source)},
    }


def check_unchanged(modules: Iterable[str], directory: RunDirectory) -> Iterator[str]:
    """Refuses to resume with another module while the run's own is still there, and notes one that has changed."""
    manifest = directory.read(directory.manifest)
    for name, taken in _imported(modules).items():
        stored, digest = _source_in(name, _folders(manifest)), manifest.get("module_digests", {}).get(name)
        if _is_installed(taken) or digest == _digest(taken):
            continue
        if stored and not _same(stored, taken):
            raise InputError(
                f"{directory.path} was trained with {stored}, and this command has found another {name}, {taken}. "
                "Resume it from that project or, if this is its module now, change module_paths in "
                f"{directory.manifest}."
            )
        if digest:
            yield f"{taken} has changed since the run last trained."


class UserModules:
    """Those of a stored run: where its manifest says or, if the project has moved, wherever the same code is."""

    def __init__(self, directory: RunDirectory) -> None:
        manifest = directory.read(directory.manifest)
        self._directory, self._doubts, self._refusal = directory, list[str](), ""
        _search([Path.cwd(), *map(Path, manifest["module_paths"])])
        recorded = _folders(manifest)
        # A manifest of the first release has no digests, and names only the modules of its tasks.
        ids = [task["id"].partition("/")[2] for task in manifest["tasks"] if ":" in task["id"]]
        named = dict.fromkeys(_top_level(task_id.partition(":")[0] for task_id in ids))
        digests = manifest.get("module_digests", named)
        found = [self._find(name, digest, recorded) for name, digest in digests.items()]
        self._folders = tuple(dict.fromkeys([*(source.parent for source in found if source), *recorded]))
        _search(self._folders)
        self._names = (_names_in(self._folders) | digests.keys()) - _NOT_THEIRS
        self._named, self._hidden = set(digests), set[str]()
        self._modules: dict[str, ModuleType] = {}

    def vouch(self) -> None:
        """Refuses a module that is likely to be another project's, and warns, once, of one that may be."""
        if self._refusal:
            raise InputError(self._refusal)
        while self._doubts:
            logging.getLogger("habitus").warning("Warning: %s", self._doubts.pop(0))

    @contextlib.contextmanager
    def imported(self) -> Iterator[None]:
        """Within this, imports give the run's modules. The program's own of the same names are put back after it."""
        self._hidden |= {name for name in self._names - self._hidden if self._is_hidden(name)}
        others, registry = _take(self._hidden), dict(gymnasium.registry)
        registered = _REGISTERED.setdefault(self._folders, {})
        lent = dict(registered)
        sys.modules.update(self._modules)
        gymnasium.registry.update(lent)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = _take(self._hidden)
            sys.modules.update(others)
            registered |= {key: spec for key, spec in gymnasium.registry.items() if registry.get(key) is not spec}
            gymnasium.registry.update({key: spec for key, spec in registry.items() if self._hidden or key in lent})

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [*map(str, self._folders)]) if name in self._hidden else None

    def _is_hidden(self, name: str) -> bool:
        stored, usual = _source_in(name, self._folders), _usual_source(name)
        return bool(stored and usual and (name in self._named or not _is_installed(usual)) and not _same(stored, usual))

    def _find(self, name: str, digest: str | None, recorded: Sequence[Path]) -> Path | None:
        stored, usual, run = _source_in(name, recorded), _usual_source(name), self._directory.path
        above = [*run.parents, *run.resolve().parents] if isinstance(run, Path) else []
        for source in [stored, usual, *(_source_in(name, [folder]) for folder in above)] if digest else ():
            if source and _digest(source) == digest:
                return source
        if stored and digest:
            self._doubts.append(f"{stored} has changed since the run was trained, so returns may differ.")
        if stored or not usual or _is_installed(usual):
            return stored
        moved = f"{name} is no longer where {run} was trained with it"
        if digest and usual.parent not in above:
            self._refusal = (
                f"{moved}, and {usual} is other code. If it is the run's own, "
                f"add its folder to module_paths in {self._directory.manifest}."
            )
        self._doubts.append(f"{moved}. {usual} is taken for it, and may be other code.")
        return None


def _search(folders: Iterable[Path]) -> None:
    """At the end of the path, so that a user's `random.py` hides no library."""
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)


def _take(names: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}


def _folders(manifest: Mapping[str, Any]) -> list[Path]:
    return [folder for folder in map(Path, manifest["module_paths"]) if not _is_installed(folder)]


def _top_level(modules: Iterable[str]) -> list[str]:
    return sorted({module.partition(".")[0] for module in modules} - _NOT_THEIRS)


def _imported(modules: Iterable[str]) -> dict[str, Path]:
    return {name: source for name in _top_level(modules) if (source := _usual_source(name))}


def _names_in(folders: Iterable[Path]) -> set[str]:
    return {module.name for module in pkgutil.iter_modules([*map(str, folders)])}


def _usual_source(name: str) -> Path | None:
    try:
        return _source(importlib.util.find_spec(name))
    except ValueError:  # A module that a program made has no spec.
        return None


def _source_in(name: str, folders: Iterable[Path]) -> Path | None:
    return _source(PathFinder.find_spec(name, [*map(str, folders)]))


def _source(spec: ModuleSpec | None) -> Path | None:
    """A module's file, or a package's folder."""
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations))).absolute()
    return Path(spec.origin).absolute() if spec and spec.origin and spec.has_location else None


def _is_installed(path: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & {*path.parts}) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _same(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve() or _digest(one) == _digest(other)


def _digest(source: Path) -> str:
    files = sorted(source.rglob("*.py")) if source.is_dir() else [source]
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files if file.is_file())).hexdigest()
