from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = [path for path in sorted(ROOT.glob("scripts/**/*.py")) if path.stem != "__main__"]


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.stem)
def test_scripts_import(path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    assert import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)).__doc__
