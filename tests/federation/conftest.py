import pytest
from threadpoolctl import threadpool_limits

from flwr_dplmdc.federation.methods.interface import METHODS
from tests.federation.studies import Study


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in an in-process study. Models agree to the bit only on equally many threads."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(scope="session", params=METHODS)
def method(request):
    return request.param


@pytest.fixture
def study(tmp_path, method):
    return Study(tmp_path, method)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, method):
    """The result of the study when nothing goes wrong."""
    return Study(tmp_path_factory.mktemp("unbroken"), method).run()
