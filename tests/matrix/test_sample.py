import pytest

from tests.matrix.cells import CELLS
from tests.matrix.page import documented
from tests.matrix.sample import assert_as_documented, sample


def test_the_page_has_every_cell():
    assert set(documented()) == set(CELLS), "Run: python -m tests.matrix FOLDER"


@pytest.mark.slow
def test_a_sample_of_the_cells_ends_as_documented(run):
    assert_as_documented(sample(0, 6), run)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["inline", "torchrun"])
def test_so_it_does_under_the_other_launchers(start, launcher):
    assert_as_documented(
        sample(launcher, 1, any_launcher=True),
        lambda *arguments: start(*arguments).finish(3600),
        f"launcher={launcher}",
    )
