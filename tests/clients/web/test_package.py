"""The npm package: its unit tests, its types and its size."""

import pytest

from tests.clients.web.package import HERE, build, gzipped_bytes, run


@pytest.mark.parametrize("file", sorted(HERE.glob("unit/*.test.mjs")), ids=lambda file: file.name)
def test_in_node(file):
    build()
    assert "# pass 0" not in run("node", "--test-reporter=tap", file)


def test_it_is_at_most_40_kb_gzipped_with_its_dependencies():
    assert gzipped_bytes() <= 40_000
