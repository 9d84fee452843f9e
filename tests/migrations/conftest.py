import shutil
from pathlib import Path

import pytest

collect_ignore_glob = ["make_*.py"]  # these run on the released commits


@pytest.fixture(params=["0.1.0", "0.2.0"])
def released(project, request):
    """A project as a release left it, moved to another folder. Its judges' server no longer exists.

    It has the runs `earlier` and `gated`. The first is the second's baseline, and that of the project's config.
    """
    shutil.unpack_archive(Path(__file__).with_name(f"{request.param}.zip"), project.folder)
    return project
