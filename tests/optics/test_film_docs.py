"""The examples in the thin-film pages run as written."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(("page", "result"), [("optics.md", "best"), ("coatings.md", "coating")])
def test_the_examples_run(page, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.toml").write_text(blocks("coatings.md", "toml")[0])
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names[result].thickness_nm.shape[1] == 4
