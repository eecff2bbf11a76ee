"""Downloads one archive, going on from where an earlier try stopped."""

import math
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from bench.data.obtaining.archives import is_archive
from bench.errors import InputError
from bench.files import checksum
from bench.progress import bar

MEGABYTE = 2**20


def download(url: str, path: Path, checksums: list[str]) -> None:
    """`path` appears only once the file is whole, an archive, and has one of the checksums if any are known."""
    partial = path.with_name(f"{path.name}.part")
    partial.parent.mkdir(parents=True, exist_ok=True)
    if not checksums:  # nothing would show that two halves came from different files
        partial.unlink(missing_ok=True)
    try:
        _transfer(url, partial)
    except (OSError, HTTPException) as error:
        raise InputError(
            f"Downloading {url} failed ({error}). Repeat the command to go on, or get the file another way and "
            "use 'bench data import'."
        ) from None

    found = checksum(partial)
    if not is_archive(partial):
        problem = (
            "is not an archive; it may be a page that asks for a login. Get it in a browser and use 'bench data import'"
        )
    elif checksums and found not in checksums:
        problem = f"has the SHA-256 {found}, not {checksums[0]}. Repeat the command to download it afresh"
    else:
        partial.replace(path)
        return
    partial.unlink()
    raise InputError(f"What {url} sent {problem}.")


def _transfer(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    try:
        response = urlopen(Request(url, headers={"Range": f"bytes={have}-"} if have else {}), timeout=60)
    except HTTPError as error:
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # every byte is here already
            return
        raise
    with response:
        have = have if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        length = int(response.headers.get("Content-Length") or 0)
        megabytes = math.ceil((have + length) / MEGABYTE) if length else None
        title = f"{partial.stem} (MB)"
        with partial.open("ab" if have else "wb") as file, bar(title, megabytes, have // MEGABYTE) as advance:
            while chunk := response.read(MEGABYTE):
                file.write(chunk)
                advance()
            if file.tell() < have + length:
                raise ConnectionError(f"the connection closed after {file.tell():,} of {have + length:,} bytes")
