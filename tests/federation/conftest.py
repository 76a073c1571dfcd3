from itertools import groupby

import pytest
from threadpoolctl import threadpool_limits

from tests.federation.studies import Steps, Study


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in an in-process study. Models agree to the bit only on equally many threads."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(
    scope="session", params=["likelihood", pytest.param("paper", marks=pytest.mark.slow)]
)
def method(request):
    return request.param


@pytest.fixture
def study(tmp_path, method):
    return Study(tmp_path, method)


@pytest.fixture(scope="session")
def unbroken_run(tmp_path_factory, method):
    steps = Steps()

    def note(message, context, deliver):
        if context.node_config["site"] == "north":
            steps.name(message)
        return deliver(message, context)

    return Study(tmp_path_factory.mktemp("unbroken"), method).run(note), steps.seen


@pytest.fixture(scope="session")
def unbroken(unbroken_run):
    """The result of the study when nothing goes wrong."""
    return unbroken_run[0]


@pytest.fixture(scope="session")
def key_steps(unbroken_run):
    """Every step of that study, but of each kind of learning round only three."""
    kinds = [list(steps) for _, steps in groupby(unbroken_run[1], lambda step: step[0])]
    return list(dict.fromkeys(own[i] for own in kinds for i in (0, len(own) // 2, -1)))
