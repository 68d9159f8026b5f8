"""Fetching files once, when many processes ask for them at the same time."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import filelock
import pooch

_SILENCE_SECONDS = 15
_LOCK_SECONDS = 1800


def download(folder: Path, checksums: Mapping[str, str], mirrors: Sequence[str]) -> None:
    """Put each file named in ``checksums`` in ``folder``, whole and verified, or raise OSError."""
    folder.mkdir(parents=True, exist_ok=True)
    # Those who waited for a download that failed take its answer. Otherwise each rank would sit
    # through the timeouts in turn, and ranks could end up with different data.
    failure = folder / ".download-failure"
    earlier_failure = _text(failure)
    with filelock.FileLock(folder / ".download-lock", timeout=_LOCK_SECONDS):
        if (latest := _text(failure)) and latest != earlier_failure:
            raise OSError(latest.partition("\n")[2])
        try:
            for name, checksum in checksums.items():
                _fetch(folder, name, checksum, mirrors)
        except OSError as error:
            failure.write_text(f"{os.urandom(8).hex()}\n{error}", encoding="utf-8")
            raise
        failure.unlink(missing_ok=True)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except FileNotFoundError:
        return ""


def _fetch(folder: Path, name: str, checksum: str, mirrors: Sequence[str]) -> None:
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=_SILENCE_SECONDS)
    causes = []
    for mirror in mirrors:
        try:
            pooch.retrieve(mirror + name, checksum, name, folder, downloader=downloader)
        except OSError as error:  # The text of a failed connection runs to several lines.
            causes.append(f"{mirror}{name}: {error.strerror or type(error).__name__}")
        except ValueError:
            causes.append(f"{mirror}{name}: wrong checksum")
        else:
            return
    raise OSError(", ".join(causes))
