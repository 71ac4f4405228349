from pathlib import Path

from infra.server.settings import Settings


def test_the_deployment_page_lists_every_setting():
    page = (Path(__file__).parents[2] / "docs" / "deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page] == []
