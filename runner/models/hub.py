"""Models from the Hugging Face Hub, the only host that the product contacts."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import httpx
import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.file_download import repo_folder_name

from runner.errors import JobError, Unsupported
from runner.models.layout import MAIN_FILES, MODULES_FILE, sentence_layout
from runner.models.weights import TOKENIZER_FILES, Listing, WantedFiles, needed_files, with_shards

_TIMEOUT_S = 20
_PREPROCESSORS = (*TOKENIZER_FILES, "preprocessor_config.json", "processor_config.json")


def look_up(repo: str, revision: str | None) -> Listing:
    """Asks the Hub which commit `revision` is; without a connection, takes the one that was downloaded before."""
    folder = str(Path(hub.constants.HF_HUB_CACHE) / repo_folder_name(repo_id=repo, repo_type="model"))
    try:
        with _explained(repo, revision):
            info = hub.model_info(repo, revision=revision, timeout=_TIMEOUT_S)
    except JobError as error:
        cached = (hub.try_to_load_from_cache(repo, name, revision=revision) for name in MAIN_FILES)
        snapshot = next((Path(file).parent for file in cached if isinstance(file, str)), None)
        if snapshot is None:
            raise
        files = [path.relative_to(snapshot).as_posix() for path in snapshot.rglob("*") if path.is_file()]
        return Listing(snapshot.name, files, folder, str(error))
    return Listing(str(info.sha), [file.rfilename for file in info.siblings or []], folder)


def download(repo: str, revision: str | None, listing: Listing, wanted: WantedFiles, max_bytes: int | None) -> Path:
    if not set(MAIN_FILES) & set(listing.files):
        raise JobError(f"{repo} has no config.json, so it is no transformers or timm model. Use FILE.py:FUNCTION.")
    snapshot = Path(listing.cache_folder, "snapshots", listing.commit)
    size = 0

    def names() -> Iterator[str]:
        if MODULES_FILE in listing.files:
            yield MODULES_FILE  # It names the sub-folders.
        try:
            needed = needed_files(listing.files, wanted, sentence_layout(snapshot).paths)
        except JobError as error:
            raise JobError(listing.failure or str(error)) from error
        if listing.failure and wanted.preprocessor and not any(Path(name).name in _PREPROCESSORS for name in needed):
            raise JobError(listing.failure)
        yield from with_shards(snapshot, needed)

    for name in names():
        if not (snapshot / name).exists():
            with _explained(repo, revision):
                if max_bytes:
                    size += hub.get_hf_file_metadata(hub.hf_hub_url(repo, name, revision=revision)).size or 0
                    if size > max_bytes:
                        raise Unsupported(f"The files of {repo} are too large for max_parameters. Use a smaller model.")
                # By revision and not by commit, which would leave no reference for offline runs to follow.
                hub.hf_hub_download(repo, name, revision=revision)
            if not (snapshot / name).exists():
                raise JobError(f"{repo} changed during the download. Run again, or pin it with revision=COMMIT.")
    return snapshot


@contextlib.contextmanager
def _explained(repo: str, revision: str | None) -> Iterator[None]:
    try:
        try:
            yield
        except errors.LocalEntryNotFoundError as error:
            # The client says this when it has given up on the Hub. Why it did is what the user needs.
            raise error.__cause__ if isinstance(error.__cause__, httpx.HTTPError) else error from None
    except errors.RemoteEntryNotFoundError as error:
        raise JobError(f"{repo} lacks a file that its own index lists. Choose another `revision`.") from error
    except errors.GatedRepoError as error:
        raise JobError(f"{repo} is gated. Accept its terms on the Hub, then run `hf auth login`.") from error
    except errors.RevisionNotFoundError as error:
        raise JobError(f"{repo} has no revision {revision}. Check `revision`.") from error
    except errors.HfHubHTTPError as error:
        code = error.response.status_code
        if code in (401, 403, 404):
            raise JobError(
                f"The Hub does not serve {repo}{f' at {revision}' if revision else ''} (HTTP {code}), and no folder "
                "has that name. Check the spelling; for a private model run `hf auth login`."
            ) from error
        raise JobError(f"The Hub answered HTTP {code} for {repo}. That usually passes: run the sweep again.") from error
    except (httpx.TransportError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError) as error:
        raise JobError(
            f"{repo} has not been downloaded in full, and the Hub cannot be reached ({type(error).__name__}). "
            "Connect, unset HF_HUB_OFFLINE, or name a local folder."
        ) from error
