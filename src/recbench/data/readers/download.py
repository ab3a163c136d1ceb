"""Fetches a file from an `https://` or `hf://` address once, and checks its digest."""

import re
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator

from recbench.console import note
from recbench.core.errors import UsageError
from recbench.core.values import sha256_text
from recbench.data.readers.table import MAX_FILE_MB
from recbench.files import cache_folder, replacing, require_file, sha256_file
from recbench.process import environment

_BY_HAND = "Check the address and your network, or download the file and pass its path."


def is_address(location: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+]+://", location))


def _path_or_address(value: object) -> object:
    if not isinstance(value, str | Path):
        return value
    if not is_address(str(value)):
        return str(Path(value).expanduser().absolute())
    if not re.match(r"(?i:https?)://[^/?#\[\]]|https?://\[[\da-f:]+\]|hf://datasets/", str(value)):
        raise ValueError("Give a path, an https:// address, or hf://datasets/OWNER/NAME/FILE")
    _ = urlsplit(str(value)).port  # raises for one that is out of range
    return value


Location = Annotated[str, BeforeValidator(_path_or_address)]


def local_file(location: str, sha256: str | None = None) -> Path:
    """Returns the file itself, or its copy in the cache. A file whose digest is not `sha256` is refused."""
    if not is_address(location):
        path = _pinned_file_in(Path(location), sha256) if sha256 and Path(location).is_dir() else Path(location)
    else:
        fetch = _from_hub if location.startswith("hf://") else _from_web
        path = fetch(location, again=False)
        if not sha256 or sha256_file(path) == sha256:
            return path
        path = fetch(location, again=True)
    if not sha256:
        return path
    require_file(path)  # a digest cannot pin the files of a glob
    if (found := sha256_file(path)) != sha256:
        raise UsageError(
            f"{_public(location)} has the SHA-256 digest {found}, and not the pinned {sha256}.",
            "Pass family.path with the file as it was, or with a folder that holds each pinned file. "
            "For other data, start a new study with family.sha256=null.",
        )
    return path


def _pinned_file_in(folder: Path, sha256: str) -> Path:
    for path in sorted(folder.iterdir()):
        if path.is_file() and path.stat().st_size <= MAX_FILE_MB * 2**20 and sha256_file(path) == sha256:
            return path
    raise UsageError(f"No file in {folder} has the pinned SHA-256 digest {sha256}.", "Put the pinned file there.")


def _public(location: str) -> str:
    """Removes a password and a signed query from an address."""
    return re.sub(r"(?<=://)[^/]*@|[?#].*", "", location) if is_address(location) else location


def _from_web(address: str, *, again: bool) -> Path:
    import httpx

    name = re.sub(r"[^\w.-]", "_", PurePosixPath(urlsplit(address).path).name, flags=re.ASCII)[-80:].lstrip(".")
    target, shown = cache_folder("downloads") / sha256_text(address)[:16] / (name or "file"), _public(address)
    if target.is_file() and not again:
        note(f"Using the copy of {shown} in {target}. Delete it to download again.")
        return target
    note(f"Downloading {shown} to {target}.")
    try:
        with httpx.stream("GET", address, follow_redirects=True, timeout=httpx.Timeout(60, connect=10)) as response:
            if response.status_code != 200:
                raise UsageError(f"{shown} answered with HTTP {response.status_code}.", _BY_HAND)
            _require_small(shown, int(response.headers.get("content-length", 0)))
            with replacing(target) as file:
                for block in response.iter_bytes():
                    if not file.tell() and re.match(rb"(?i)\s*<(?:!doctype html|html)", block):
                        raise UsageError(f"{shown} is a web page.", "Give the address of the raw file.")
                    file.write(block)
                    _require_small(shown, file.tell())
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise UsageError(f"{shown} could not be downloaded: {error or type(error).__name__}.", _BY_HAND) from None
    return target


def _from_hub(address: str, *, again: bool) -> Path:
    with environment(HF_HUB_DISABLE_TELEMETRY="1"):  # read once, at import
        import huggingface_hub as hub

    try:
        uri = hub.parse_hf_uri(address)
        if not uri.path_in_repo:
            raise UsageError(f"{address} names no file.", "Write hf://datasets/OWNER/NAME/FILE.")
        wanted = {"repo_id": uri.id, "filename": uri.path_in_repo, "repo_type": "dataset", "revision": uri.revision}
        cached = hub.try_to_load_from_cache(**wanted)
        if isinstance(cached, str) and not again:
            return Path(cached)
        _require_small(address, hub.hf_hub_download(**wanted, dry_run=True).file_size or 0)
        note(f"Downloading {address}.")
        return Path(hub.hf_hub_download(**wanted, force_download=again))
    except UsageError:
        raise
    except Exception as error:  # the hub's errors share no base class
        reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise UsageError(
            f"{address} could not be downloaded: {reason}", f"{_BY_HAND} A gated set needs HF_TOKEN."
        ) from None


def _require_small(address: str, size: int) -> None:
    if size > MAX_FILE_MB * 2**20:
        raise UsageError(f"{address} is over the limit of {MAX_FILE_MB} MB.", "Download it, and use a part of it.")
