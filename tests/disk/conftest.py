import os

import pytest

from support.faulty_disk import build_library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    monkeypatch.setenv("TRACEGRADE_CONFIG", os.devnull)
