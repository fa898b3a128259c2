from reconciler.config.settings_file import SettingsFile, freeze_settings
from tests.config import frozen_settings


def test_the_frozen_settings_are_those_that_make_schemas_writes():
    assert frozen_settings.FILE.read_text() == frozen_settings.current_text()


def test_a_team_that_names_no_sandbox_gets_the_strict_one():
    teams = freeze_settings(SettingsFile.model_validate({"teams": {"a": {}, "b": {"sandbox": "auto"}}})).teams

    assert [(team.sandbox, team.sandbox_is_default) for team in teams.values()] == [("strict", True), ("auto", False)]
