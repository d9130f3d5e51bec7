"""Tells whether two processes, here or on other machines, would convert with the same code."""

import hashlib
import site
import sysconfig
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import conversion
import typeconv
from conversion.child import Child, ChildFailure
from conversion.ir import Error
from hlo_frontend.jaxlib_release import jaxlib_release
from hlo_frontend.plugins import installed_plugins, load_plugin, plugin_versions
from hlo_frontend.version import __version__

_OUR_FOLDERS = [Path(typeconv.__path__[0]), Path(conversion.__path__[0]), Path(__file__).parents[1]]
_CODE_ENDINGS = ".py", ".lark", ".ll"

Sources = tuple[tuple[str, str], ...]
"""The name and the digest of each file of the plug-ins' own code."""


class Fingerprint(NamedTuple):
    """The release and the plug-in sources that every worker of a batch must have."""

    release: str
    sources: Sources


def release() -> str:
    """The versions of this package and of jaxlib, with a digest of our source files.

    The digest tells apart two checkouts with the same version number.
    """
    digest = hashlib.sha256()
    for folder in _OUR_FOLDERS:
        for path in sorted(folder.rglob("*")):
            if path.suffix in _CODE_ENDINGS and not path.name.startswith("."):
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    code = digest.hexdigest()[:12]
    return f"{__version__} (code {code}, jaxlib {jaxlib_release()})"


def require_release(wanted: str) -> None:
    if (found := release()) != wanted:
        raise Error(f"a worker has hlo-frontend {found}, but the batch began with {wanted}")


def take_fingerprint(plugins: Sequence[str]) -> tuple[Fingerprint, list[str]]:
    """The batch's fingerprint and, for the journal, the versions of all that plug-ins import.

    They load in a new process: this one may hold an earlier version, and would keep this one.
    """
    if not (plugins or installed_plugins()):
        return Fingerprint(release(), ()), []
    with closing(Child()) as child:
        try:
            sources, versions = child.call(_describe_plugins, plugins)
        except ChildFailure as failure:
            message, _, notes = failure.diagnostics[0]
            raise Error(f"cannot load the plug-ins: the process {message}", notes=notes) from None
    return Fingerprint(release(), sources), versions


def load_as_fingerprinted(plugins: Sequence[str], wanted: Fingerprint) -> None:
    """Loads the plug-ins in a new worker, and raises if its code differs from the batch's."""
    require_release(wanted.release)
    if differing := set(_load(plugins)) ^ set(wanted.sources):
        names = ", ".join(sorted({name for name, _ in differing}))
        note = "give each machine the same plug-ins, and do not edit one while a batch runs"
        raise Error(f"a worker's plug-ins differ from the batch's, in {names}", notes=[note])


def _describe_plugins(plugins: Sequence[str]) -> tuple[Sources, list[str]]:
    return _load(plugins), plugin_versions(plugins)


def _load(plugins: Sequence[str]) -> Sources:
    names = [*installed_plugins(), *plugins]
    packages = {name.partition(".")[0] for name in names}
    with _compiling_afresh(packages, {Path(name).resolve() for name in names}) as sources:
        for name in names:
            load_plugin(name)
    return tuple(sorted(sources))


@contextmanager
def _compiling_afresh(
    packages: Collection[str], files: Collection[Path]
) -> Iterator[list[tuple[str, str]]]:
    """Records a digest of each imported source file, except ours and other libraries'.

    It passes over Python's cached bytecode, which outlives an edit that keeps the file's size and
    the second of its time stamp.
    """
    libraries = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    others = [folder.resolve() for folder in (*map(Path, libraries), *_OUR_FOLDERS)]
    sources: list[tuple[str, str]] = []
    cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        file = Path(loader.path)
        path = file.resolve()
        is_named = name.partition(".")[0] in packages or path in files
        if not is_named and any(map(path.is_relative_to, others)):
            return cached_code(loader, name)
        source = path.read_bytes()
        sources.append((file.name, hashlib.sha256(source).hexdigest()))
        return compile(source, str(file), "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    try:
        yield sources
    finally:
        del SourceFileLoader.get_code  # the one that it inherits applies again
