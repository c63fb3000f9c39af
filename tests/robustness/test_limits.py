import json

import pytest

from tests.robustness import child, excesses


@pytest.fixture(scope="module")
def messages():
    return json.loads(child.run(excesses))


@pytest.mark.parametrize("name", excesses.EXCESSES)
def test_excess_is_refused_under_a_memory_cap(name, messages):
    assert excesses.EXCESSES[name][1].replace(",", "") in messages.get(name, "accepted").replace(",", "")
