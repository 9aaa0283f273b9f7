import contextlib
import gc
import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from runner.cli.main import main
from runner.job import context
from runner.machine.processes.pool import Pool
from runner.privacy import switch_off_telemetry
from tests.support.lasting import LastingPool, share_built_in_presets, share_passed_checks
from tests.support.running import QUICK, Command, Result

switch_off_telemetry()
# For each empty cache, Inductor would spend ten seconds on trying out which instructions g++ knows.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")
# OpenBLAS's threads would otherwise spin in each new process.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# By default, a third of the time that this process takes to import PyTorch goes into collecting garbage.
gc.set_threshold(50_000)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The test modules have imported PyTorch and transformers, which each full collection would walk through.
    gc.freeze()


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    for page in tmp_path.glob("*/report.html"):  # 5 MB each
        page.unlink()


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    """Shared by the processes of a parallel run, as users' sweeps share theirs."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture(scope="session", autouse=True)
def shared_answers():
    with pytest.MonkeyPatch.context() as patch:
        share_built_in_presets(patch)
        share_passed_checks(patch)
        yield


@pytest.fixture(scope="session")
def lasting_pool(tmp_path_factory):
    pool = LastingPool(tmp_path_factory.mktemp("own"))
    yield pool
    Pool.close(pool)


@pytest.fixture
def site(lasting_pool, monkeypatch):
    """A folder to install packages into. This process and the workers of `run` find them until the test ends."""
    monkeypatch.syspath_prepend(lasting_pool.site)
    yield lasting_pool.site
    shutil.rmtree(lasting_pool.site)
    lasting_pool.site.mkdir()


@pytest.fixture
def cli(capfd, monkeypatch, lasting_pool):
    """The command line in this process. The workers are real; their servers last, so PyTorch is imported once."""
    monkeypatch.setattr(context, "Pool", lambda: lasting_pool)

    def call(*arguments):
        capfd.readouterr()
        code = main([str(argument) for argument in arguments])
        return Result(code, *capfd.readouterr(), Path("out").resolve())

    return call


@pytest.fixture
def run(cli, cache_dir):
    """A quick sweep into ./out. Later arguments win."""
    return lambda *arguments: cli(*QUICK, "output_dir=out", f"cache_dir={cache_dir}", *arguments, "-m")


@pytest.fixture
def converted(run):
    """A job whose reference and export are in the cache, so that a new process runs it without importing PyTorch."""
    job = ("model=builtin:bert-tiny", "backend=openvino")
    assert run(*job, "output_dir=converted").code == 0
    return job


@pytest.fixture
def cued_backend(monkeypatch):
    site = Path(__file__).with_name("support") / "site"
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


@pytest.fixture
def cued(run, cued_backend):
    """Like `converted`, but its backend runs what `backend.script` names in place of the model."""
    job = ("model=builtin:bert-tiny", "check=false")
    assert run(*job, "output_dir=prepared").code == 0
    return (*job, "backend=cued")


@pytest.fixture
def start(cache_dir):
    """Like `run`, in a process of its own that is not waited for."""
    commands = []

    def call(*arguments, **options):
        commands.append(Command([*QUICK, "output_dir=out", f"cache_dir={cache_dir}", *arguments, "-m"], **options))
        return commands[-1]

    yield call
    for command in commands:
        command.process.kill()
        with contextlib.suppress(ValueError):
            command.process.communicate()


@pytest.fixture(scope="module")
def browser():
    """For a module only: Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    # Unseen parts of its window, which it would build for each test, and a GPU that it would emulate.
    parts = "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton"
    lean = [f"--disable-features={parts}", "--disable-gpu", "--disable-software-rasterizer"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet + lean)


@pytest.fixture
def page(browser):
    """Fails the test if a script does, or if anything is asked of a host other than this one."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(60_000)
    faults = []
    outside = re.compile(r"^(https?|wss?)://(?!127\.0\.0\.1[:/])")
    context.route(outside, lambda route: (faults.append(route.request.url), route.abort()))
    opened = context.new_page()
    opened.on("pageerror", lambda error: faults.append(error.stack))
    opened.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    yield opened
    context.close()
    assert faults == []


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Folders as save_pretrained writes them, without a tokenizer: a BERT and a GPT-2 of 1 layer and 64 positions."""
    import transformers as tf

    root = tmp_path_factory.mktemp("my models")
    size = {
        "hidden_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": 64,
        "vocab_size": 200,
    }
    tf.set_seed(0)
    tf.BertForSequenceClassification(tf.BertConfig(intermediate_size=64, **size)).save_pretrained(root / "enc")
    tf.GPT2LMHeadModel(tf.GPT2Config(bos_token_id=1, eos_token_id=2, **size)).save_pretrained(root / "dec")
    return root
