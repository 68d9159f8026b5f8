"""What the results mean. Here a cell is a dict, as in the JSON file."""

from fnmatch import fnmatch
from math import isclose, isfinite

_TARGET_ACCURACY = 0.98


def peers(cell: dict) -> dict[str, dict]:
    """Those that finished."""
    finished = {name: each for name, each in cell["results"].items() if "seconds" in each}
    return {name: each for name, each in finished.items() if not name.startswith("gdeep")}


def fastest_peer(cell: dict) -> str | None:
    return min(peers(cell), key=lambda name: cell["results"][name]["seconds"], default=None)


def speed(cell: dict, against: str | None = None) -> float | None:
    """gdeep's, relative to a contender: by default the fastest peer."""
    ours = cell["results"]["gdeep"].get("seconds")
    theirs = cell["results"].get(against or fastest_peer(cell), {}).get("seconds")
    return theirs / ours if ours and theirs else None


def is_floor(cell: dict) -> bool:
    """Whether the peer does only a part of the job, and so cannot be beaten."""
    return (fastest_peer(cell) or "").endswith("-floor")


def compared(cells: list[dict], *patterns: str) -> list[dict]:
    """Those of these names in which gdeep met a real peer, from its worst to its best."""
    named = [cell for cell in cells if any(fnmatch(cell["name"], each) for each in patterns)]
    return sorted((cell for cell in named if speed(cell) and not is_floor(cell)), key=speed)


def share_of_peak(cell: dict, peak_gflops: float) -> float | None:
    """It counts the zeros that gdeep skips, so it can pass 1."""
    seconds = cell["results"]["gdeep"].get("seconds")
    return cell["flops"] / seconds / (peak_gflops * 1e9) if cell["flops"] and seconds else None


def faults(cell: dict) -> list[str]:
    """What makes a time meaningless."""
    found, ours = [], cell["results"]["gdeep"].get("checksum")
    for name, each in cell["results"].items():
        if "failure" in each:
            found.append(f"{name} failed {each['failure'][:1000]}")
        elif not isfinite(each.get("loss", 0)):
            found.append(f"{name} diverged")
        elif each.get("accuracy", 1) < _TARGET_ACCURACY:
            found.append(f"{name} missed {_TARGET_ACCURACY:.0%}")
        elif ours is not None and not isclose(each["checksum"], ours, rel_tol=1e-3):
            found.append(f"{name}'s checksum is {each['checksum']:g} but gdeep's {ours:g}")
    return found
