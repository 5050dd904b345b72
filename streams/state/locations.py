"""The folder or bucket that an address names."""

from pathlib import Path

from horocast.streams.errors import HorocastError
from horocast.streams.state.folder import Folder
from horocast.streams.state.stores import Location


def locate(address: str | Path) -> Location:
    text = str(address)
    if text.startswith("s3://"):
        from horocast.streams.state.bucket import Bucket  # numba is slow to import

        return Bucket(text)
    if "://" in text:
        raise HorocastError(f"{text} is neither a folder nor an s3:// address")
    return Folder(Path(address))
