"""Tells from a project's manifests whether installing it depends on more than those manifests.

It does if the package manager runs the project's own scripts or build, or copies a local package. Any file may then
matter. `init` asks before it writes `setup_inputs`, and each checkout is asked again, since a change can add a script.
Where a manifest leaves doubt, the answer is yes, which costs only a run of `setup`.
"""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from reconciler.files import Unreadable, read_regular
from reconciler.sandbox.cli_settings import section

_MANIFEST_BYTES_MAX = 64 * 1024 * 1024
_BUILT_BY = {
    "package.json": ("binding.gyp", ".pnpmfile.cjs", ".pnpmfile.mjs", "pnpmfile.js"),
    "pyproject.toml": ("setup.py", "pdm_build.py", "hatch.toml"),
    "Cargo.toml": ("build.rs",),
}
"""Files that take part in the installation merely by lying beside a manifest."""
_TELLTALES = {
    ".npmrc": r"pnpmfile|inject-workspace|install-links|node-options|script-shell",
    "pnpm-workspace.yaml": r"(?i)pnpmfile|patchedDependencies|configDependencies|injectWorkspace|scriptShell|\bfile:",
    ".yarnrc": r"yarn-path|offline-mirror",
    ".yarnrc.yml": r"(?m)^(plugins|cacheFolder):|yarnPath: *+(?![\"']?\.yarn/)",
    "uv.lock": r'source = \{ (directory|path) =|editable = "(\.\.|/)|registry = "(?!https?:)',
    "uv.toml": r"find-links|no-editable|\"flat\"|file:",
    "setup.cfg": r"\b(attr|file):|cmdclass|data_files|\bscripts\b",
    "Cargo.toml": r"(?m)^\s*build\s*=\s*[\"']",
}
_INSTALL_SCRIPT = re.compile(r"(pre|post)?(install|prepare|dependencies)|prepublish|pnpm:devPreinstall")
_DEPENDENCY_KEY = re.compile(r".*[dD]ependencies|dependenciesMeta|overrides|resolutions|pnpm")
_LOCAL_PACKAGE = re.compile(
    r'"([^"]*@)?(file:|git\+file:|portal:|patch:|exec:|\.\.?["/]|~?/)|\.(tgz|tar|tar\.gz)"|"(injected|patchedDep)'
)
_PLAIN_BACKEND = re.compile(r"(?i)(flit[-_]core|hatchling|setuptools|wheel|uv[-_]build|poetry[-_]core|pdm[-_]backend)")
_BUILD_KEY = re.compile(
    r'"(hooks|custom-hook|run-setuptools|cmdclass|ext-modules|force-include|shared-data|shared-scripts|script-files'
    r'|data-files|external-data|data|path|find-links|no-editable|config-settings)": |"editable": false|"flat"'
)
_LOCAL_REQUIREMENT = re.compile(r"\bfile:|\{root:|PROJECT_ROOT|@ *[./]")
_REQUIREMENTS = re.compile(r".*(requirements|constraints).*\.txt")
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_FROM_AN_INDEX = re.compile(
    r"(?!.*\.(whl|zip|gz)$)[A-Za-z0-9][\w.-]*(\[.*?\])?\s*([<>=!~;(\\].*|--hash.*|@ *(git\+)?https?:.*)?"
    r"|(--hash|--pre|--trusted-host|--no-binary|--only-binary|--require-hashes).*"
    r"|((-i|-e|--index-url|--extra-index-url)[ =]*)?(git\+)?https?:.*|-e +\.(\[.*\])?|"
)


class Manifests:
    """The manifests among `inputs`. Those and `files`, which are all that the project has, count from `top`."""

    def __init__(self, top: Path, inputs: Collection[str], files: Collection[str]) -> None:
        self._top, self._inputs, self._files = top, inputs, files

    def _text(self, path: str) -> str:
        return read_regular(self._top / path, _MANIFEST_BYTES_MAX, follow_links=True).decode("utf-8-sig", "replace")

    def needing_more(self) -> str | None:
        """The first whose installation may depend on any file of the project."""
        return next(filter(self._needs_more, sorted(self._inputs)), None)

    def _needs_more(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if name == "setup.py" or any(posixpath.join(folder, each) in self._files for each in _BUILT_BY.get(name, ())):
            return True
        readers: dict[str, Callable[[str], bool]] = {"package.json": self._node, "pyproject.toml": self._python}
        try:
            if name in _TELLTALES:
                return bool(re.search(_TELLTALES[name], self._text(path)))
            if name in readers:
                return readers[name](path)
            return self._requirements(path) if _REQUIREMENTS.fullmatch(path) else False
        except (OSError, Unreadable, ValueError, TypeError, RecursionError):
            return True

    def _node(self, path: str) -> bool:
        manifest = section(json.loads(self._text(path)))
        needs = json.dumps([value for key, value in manifest.items() if _DEPENDENCY_KEY.fullmatch(key)])
        return any(map(_INSTALL_SCRIPT.fullmatch, section(manifest, "scripts"))) or bool(_LOCAL_PACKAGE.search(needs))

    def _python(self, path: str) -> bool:
        manifest = tomllib.loads(self._text(path))
        project, system, tools = (section(manifest, name) for name in ("project", "build-system", "tool"))
        builders = [tools.get(name) for name in ("uv", "hatch", "setuptools", "flit", "poetry", "pdm")]
        needs = [project.get("dependencies"), project.get("optional-dependencies"), manifest.get("dependency-groups")]
        names = (re.split(r"[^\w.-]", requirement)[0] for requirement in system.get("requires", ()))
        return bool(
            project.get("dynamic")
            or "backend-path" in system
            or "build" in section(tools, "poetry")
            or not all(map(_PLAIN_BACKEND.fullmatch, names))
            or _BUILD_KEY.search(json.dumps(builders, default=str))
            or _LOCAL_REQUIREMENT.search(json.dumps([needs, builders, system], default=str))
            or ("workspace" in section(tools, "uv") and self._has_unlisted_member(posixpath.dirname(path)))
        )

    def _has_unlisted_member(self, folder: str) -> bool:
        below = (path for path in self._files if path.endswith("/pyproject.toml") and path.startswith(folder))
        return any(path not in self._inputs for path in below)

    def _requirements(self, path: str) -> bool:
        for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in self._text(path).splitlines()):
            if include := _INCLUDE.fullmatch(line):
                other = posixpath.normpath(posixpath.join(posixpath.dirname(path), include[1]))
                if not (other in self._inputs and _REQUIREMENTS.fullmatch(other)):
                    return True
            elif not _FROM_AN_INDEX.fullmatch(line):
                return True
        return False

    def looked_for(self) -> Iterator[str]:
        """The paths that an editable Python install needs to be there, or finds by itself, whatever they hold."""
        for manifest in (path for path in self._inputs if posixpath.basename(path) == "pyproject.toml"):
            folder = manifest.removesuffix("pyproject.toml")
            quoted = set(re.findall(r"""["']([^"'\n]+)["']""", self._text(manifest)))
            names = [path.removeprefix(folder) for path in self._files if path.startswith(folder)]
            is_flat = not any(name.startswith("src/") for name in names)
            for name in names:
                if name in quoted or posixpath.basename(name) == "__init__.py":
                    yield folder + name
                if is_flat and ("/" in name or name.endswith(".py")):
                    yield folder + name.partition("/")[0]
