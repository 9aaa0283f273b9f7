import pytest

from tests.matrix.cells import CELLS
from tests.matrix.page import documented
from tests.matrix.sample import assert_as_documented, assert_as_documented_under, sample


def test_the_page_has_every_cell():
    assert set(documented()) == set(CELLS), "Run: python -m tests.matrix FOLDER"


@pytest.mark.slow
@pytest.mark.xdist_group("tensorflow")
def test_a_sample_of_the_cells_ends_as_documented(run):
    assert_as_documented(sample(0, 6), run)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["inline", "torchrun"])
def test_so_it_does_under_the_other_launchers(run, start, launcher):
    assert_as_documented_under(launcher, run, lambda *arguments: start(*arguments).finish(3600))
