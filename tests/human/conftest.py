from contextlib import ExitStack

import pytest

from tests.support.labelling import session


@pytest.fixture
def serve(project):
    """Start the project's page as `label` does, and give its address. `serve.stop()` ends every page."""
    with ExitStack() as running:

        def serve(n=None, **labeller):
            server = running.enter_context(session(project, n, **labeller)).page_session().server(0)
            running.enter_context(server.running())
            return server.url

        serve.stop = running.close
        yield serve
