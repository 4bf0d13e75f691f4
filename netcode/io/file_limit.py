"""The limit on a process's open files, which a socket for each client soon reaches."""

import contextlib
import sys

SPARE_FILES = 256
"""For all else that the process opens."""
WINDOWS_MAX_SOCKETS = 512
"""The most that its select() takes."""


def raise_file_limit(count: int) -> int:
    """Make room for `count` more sockets, and return for how many of them there is room."""
    if sys.platform == "win32":
        return min(count, WINDOWS_MAX_SOCKETS)
    import resource

    needed = count + SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return count
    # Ask for the sockets on top of the present limit first, as other sets may be open already.
    for wanted in (needed + min(soft, 65536), hard, needed):
        with contextlib.suppress(OSError, ValueError):
            if wanted > 0:
                resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
                return min(count, max(soft, wanted) - SPARE_FILES)
    return min(count, soft - SPARE_FILES)


def make_room_for(count: int, kind: str) -> None:
    """Raise OSError if there cannot be so many sockets."""
    if (room := raise_file_limit(count)) >= count:
        return
    if sys.platform == "win32":
        raise OSError(
            f"{count} {kind} are too many for one process on Windows, "
            f"which can watch {room}: use more processes"
        )
    raise OSError(
        f"{count} {kind} need {count + SPARE_FILES} open files, but the hard limit is "
        f"{room + SPARE_FILES}: raise it (`ulimit -Hn`), or use more processes"
    )
