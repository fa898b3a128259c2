import pytest

from reconciler.config.validate import load_pipeline, load_settings


@pytest.fixture
def load(ws):
    """Validates a pipeline's text or bytes, in a workspace with the teams `script` and `dev`."""
    ws.configure(teams={"dev": {"command": ["cat"]}})
    settings = load_settings(ws / "reconciler.yaml")
    return lambda text, name="p.yaml": load_pipeline(ws.root, ws.write(f"pipelines/{name}", text), settings)
