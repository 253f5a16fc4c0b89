import pytest

pytest.register_assert_rewrite("support")

from support import Lab


@pytest.fixture
def lab(tmp_path):
    """Starts programs for one test. For a wider scope, use `with Lab(tmp_path_factory.mktemp(...))`."""
    with Lab(tmp_path) as lab:
        yield lab
