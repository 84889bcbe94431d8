from contextlib import ExitStack

import pytest

from tests.stores.support import FolderPlace, TopicPlace


@pytest.fixture
def folder_place(tmp_path):
    with ExitStack() as stack:
        yield FolderPlace(stack, tmp_path / "state")


@pytest.fixture
def topic_place(kafka):
    with ExitStack() as stack:
        yield TopicPlace(stack, kafka)


@pytest.fixture(params=["folder", "topic"])
def place(request):
    return request.getfixturevalue(f"{request.param}_place")
