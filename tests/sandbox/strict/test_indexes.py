"""A package index is copied into the sandbox without its login, and `doctor` says which setting brings that in."""

import json
from pathlib import Path

import pytest

from reconciler.sandbox.caches import cache_folders, java_home_option
from reconciler.sandbox.strict.indexes import files_with_logins, index_settings

MAVEN = """<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
<servers><server><id>m</id><password>dummy</password></server></servers>
<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://index.test/jars</url></mirror></mirrors>
<profiles><profile><id>p</id><properties><gpg.passphrase>dummy</gpg.passphrase></properties></profile></profiles>
</settings>"""
YARN = "npmAuthToken: dummy\nnpmScopes: {shop: {npmRegistryServer: 'https://index.test', npmAuthToken: dummy}}\n"
FILES = {
    ".m2/settings.xml": MAVEN,
    ".yarnrc.yml": YARN,
    ".npmrc": "registry=https://index.test/\n//index.test/:_authToken=dummy\n",
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:dummy@index.test/simple\n",
}


def home_with(name, text):
    (file := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return {"HOME": str(Path.home())}


@pytest.mark.parametrize("name", FILES)
def test_an_index_is_copied_and_its_login_is_not(name):
    environment = home_with(name, FILES[name])

    copy = dict(index_settings(environment))[name]

    assert ("https://index.test" in copy, "dummy" in copy) == (True, False)
    assert files_with_logins(environment, ["index.test"]) == [name]
    assert files_with_logins(environment, ["dex.test"]) == []


@pytest.mark.parametrize("name", [".m2/settings.xml", ".yarnrc.yml"])
def test_a_damaged_file_is_left_out(name):
    assert name not in dict(index_settings(home_with(name, "<a: [")))


def test_doctor_names_the_setting_until_it_is_written(project, monkeypatch):
    home_with(".npmrc", FILES[".npmrc"])
    monkeypatch.setenv("UV_INDEX", "https://me:dummy@index.test/simple")

    project.strict(hosts=["index.test"])
    said = json.dumps(project.ws.json("doctor", code=None))
    assert ("add ~/.npmrc to teams.dev.readable" in said, "add UV_INDEX to teams.dev.env" in said) == (True, True)

    project.strict(hosts=["index.test"], readable=["~/.npmrc"], env=["UV_INDEX"])
    assert "index's login" not in project.ws.cli("doctor", code=None).out


def test_a_jvm_is_told_of_the_home_folder_that_has_its_caches(tmp_path):
    (tmp_path / "moved/caches").mkdir(parents=True)
    environment = {"HOME": str(tmp_path), "GRADLE_USER_HOME": str(tmp_path / "moved")}

    assert java_home_option(environment) == f'-Duser.home="{tmp_path}"'
    assert tmp_path / "moved/caches" in cache_folders(environment)
