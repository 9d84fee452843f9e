import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(project):
    """A project as release 0.1.0 left it, moved to another folder. Its judges' server no longer exists."""
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.zip"), project.folder)
    return project
