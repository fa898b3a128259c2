"""The kinds that take few words each: Cargo, Go, Maven, Gradle, Bundler and make."""

import re
import shutil
import tomllib

from reconciler.cli.project_kinds.project import Command, Kind, Project, no_report, report_file

_CARGO_INPUTS = ("**/Cargo.toml", "**/Cargo.lock", "**/.cargo/config*", "**/rust-toolchain*")
_GO_INPUTS = ("**/go.mod", "**/go.sum", "**/go.work", "**/go.work.sum")
_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


def cargo(project: Project) -> Kind | None:
    if not project.has("Cargo.toml"):
        return None
    members = ["--workspace"] if "workspace" in project.parsed("Cargo.toml", tomllib.loads) else []
    lock = project.holder_of("Cargo.lock")
    setup = [project.command("cargo", "fetch", *(["--locked"] if lock else []))]
    kind = Kind("cargo", setup, [project.command("cargo", "test", *members)], project.inputs(_CARGO_INPUTS))
    if not shutil.which("cargo-nextest"):
        return kind._replace(notes=no_report("`cargo test` writes no test report", "use cargo-nextest"))
    # nextest takes the report's name only from a file. One that is given as a tool's leaves the project's own in force.
    settings = project.path_to(".git/nextest.toml")
    script = (
        f"echo 'profile.default.junit.path = \"junit.xml\"' >{settings} && "
        f'NEXTEST_NO_TESTS=warn cargo nextest run --no-fail-fast --tool-config-file "reconcile:$PWD/{settings}"'
    )
    verify = [project.command("sh", "-c", " ".join((script, *members)))]
    # nextest runs no doctests, and Cargo fails if it is asked for those of a project that has no library.
    if project.has("src/lib.rs") or (members and any(path.match("src/lib.rs") for path in project.files())):
        verify.append(project.command("cargo", "test", "--doc", *members))
    return kind._replace(verify=verify, reports=(project.glob("target/nextest/default/*.xml", lock),))


def go(project: Project) -> Kind | None:
    if not project.has("go.mod"):
        return None
    kind = Kind("go", [project.command("go", "mod", "download")], [project.command("go", "test", "./...")], _GO_INPUTS)
    if not shutil.which("gotestsum"):
        return kind._replace(notes=no_report("`go test` writes no test report", "use gotestsum"))
    report = report_file("go")
    verify = project.command("gotestsum", "--junitfile", project.path_to(report), "--", "./...")
    return kind._replace(verify=[verify], reports=(report,))


def _wrapper(project: Project, script: str, program: str) -> Command:
    """The project's own script for the version of its build tool, or else the installed one."""
    holder = project.holder_of(script)
    # A wrapper that was committed on Windows is not executable.
    return ["sh", project.path_to(str((holder / script).relative_to(project.top)))] if holder else [program]


def maven(project: Project) -> Kind | None:
    """Maven downloads what it needs as it goes, so there is no `setup`."""
    if not project.has("pom.xml"):
        return None
    # Each clone would download Maven anew, and its versions differ little.
    program = ["mvn"] if shutil.which("mvn") else _wrapper(project, "mvnw", "mvn")
    verify = project.command(*program, "--batch-mode", "test")
    return Kind("maven", [], [verify], (), (project.glob("**/target/surefire-reports/TEST-*.xml"),))


def gradle(project: Project) -> Kind | None:
    if not any(map(project.has, _GRADLE_FILES)):
        return None
    verify = project.command(*_wrapper(project, "gradlew", "gradle"), "--no-daemon", "--continue", "test")
    return Kind("gradle", [], [verify], (), (project.glob("**/build/test-results/**/TEST-*.xml"),))


def bundler(project: Project) -> Kind | None:
    """A gem may compile code or be a local path, and a Gemfile is a program, so any file may be an input of `setup`."""
    if not project.has("Gemfile"):
        return None
    # Bundler's `frozen` refuses a lock file that no longer fits the Gemfile.
    frozen = ["BUNDLE_FROZEN=true"] if project.holder_of("Gemfile.lock") == project.folder else []
    bundle = ("env", "BUNDLE_PATH=vendor/bundle", *frozen, "bundle")
    kind, folders = Kind("bundler", [project.command(*bundle, "install")], []), {p.parts[0] for p in project.files()}
    if project.has(".rspec") or any(path.name.endswith("_spec.rb") for path in project.files()):
        rspec, report = (*bundle, "exec", "rspec"), report_file("rspec")
        if "rspec_junit_formatter" not in project.text("Gemfile") + project.text("Gemfile.lock"):
            notes = no_report("RSpec writes no test report by itself", "use the gem rspec_junit_formatter")
            return kind._replace(verify=[project.command(*rspec)], notes=notes)
        formats = ("--format", "progress", "--format", "RspecJunitFormatter", "--out", project.path_to(report))
        verify = project.command(*rspec, *formats)
        return kind._replace(
            verify=[verify], reports=(report,), select=verify if project.folder == project.top else None
        )
    if "test" in folders and (project.has("bin/rails") or project.has("Rakefile")):
        verify = project.command(*bundle, "exec", "rails" if project.has("bin/rails") else "rake", "test")
        notes = no_report("Minitest writes no test report by itself", "name a JUnit reporter's files in tests.reports")
        return kind._replace(verify=[verify], notes=notes)
    return kind


def make(project: Project) -> Kind | None:
    rules = project.text("GNUmakefile") or project.text("makefile") or project.text("Makefile")
    targets = {name for line in re.findall(r"^([^\s:=#][^\n:=#]*)::?(?!:?=)", rules, re.M) for name in line.split()}
    target = [name for name in ("test", "check", "tests") if name in targets][:1]
    return Kind("make", [], [project.command("make", *target)] if target else [], ()) if rules else None
