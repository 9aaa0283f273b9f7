import functools
import shutil

import pytest

from tests.support import folders


@pytest.fixture
def decide_one(cli, cache_dir):
    return functools.partial(folders.decide_one, cli, cache_dir)


@pytest.fixture
def ship(decide_one):
    """Returns the Predictor of the folder that it has shipped."""
    opened = []

    def call(model, backend, *arguments, folder="ship", **options):
        if backend == "llamacpp" and not shutil.which("llama-server"):
            pytest.skip("needs llama-server on the PATH: run scripts/setup-llamacpp")
        result = decide_one(model, backend, *arguments, folder=folder, **options)
        assert result.code == 0, result.out + result.err
        opened.append(folders.load(folder))
        return opened[-1]

    yield call
    for predictor in opened:
        predictor.close()
