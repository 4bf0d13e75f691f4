"""The command line's entry point. It turns every failure into one message and an exit status."""

import contextlib
import gc
import io
import os
import signal
import sys
from typing import NoReturn

RUN_TIME_FAILURE = 1
BAD_USAGE = 2
INTERRUPTED = 130

# How the dynamic loader, the system and Python's threads say that they got no memory
_SIGNS_OF_NO_MEMORY = ("failed to map segment", "annot allocate memory", "can't start new thread")


def main() -> NoReturn:
    # The kernels use no BLAS, and its idle threads would count as the server's CPU time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _prepare_streams()
    is_server = sys.argv[1:2] in (["serve"], ["gateway"])
    if is_server:
        # A container's first process ignores SIGTERM by default. Nothing needs draining yet.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        status = _run(is_server)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        _complain(_explain(error))
        status = RUN_TIME_FAILURE
    _discard_unwritable_output()
    sys.exit(status)


def _prepare_streams() -> None:
    # A socket or a snapshot would take the number of a closed stream, and then its output.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for name, descriptor in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(descriptor, "w", closefd=False))
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # the locale may lack a character


def _discard_unwritable_output() -> None:
    """Python would try it again on exit, print a traceback and change the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        except ValueError:  # a game has closed it
            pass


def _is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    is_system_error = isinstance(error, ImportError | OSError) or type(error) is RuntimeError
    return (
        isinstance(error, MemoryError)
        or (is_system_error and any(sign in str(error) for sign in _SIGNS_OF_NO_MEMORY))
        or _is_out_of_memory(error.__cause__ or error.__context__)
    )


def _explain(error: Exception) -> str:
    if not _is_out_of_memory(error):
        return str(error)
    detail = str(error).strip().rpartition("\n")[2]
    return f"out of memory: {detail}" if detail else "out of memory"


def _complain(cause: str) -> None:
    # As `terminal.printable` does, but there may have been no memory to import that.
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in cause)
    with contextlib.suppress(OSError):
        print(f"hordegrid: {text}", file=sys.stderr)


def _run(is_server: bool) -> int:
    # These take a second to import, and Ctrl-C meanwhile should not print a traceback.
    gc.disable()  # Imports leave no garbage, and looking for it would add a fifth to their time.
    import click

    from hordegrid.cli.commands import hordegrid
    from hordegrid.client_sim.swarm.processes import BadInputError, ChildError
    from hordegrid.netcode.io.udp import AddressError
    from hordegrid.server import ArchiveError, GameError, ScenarioError, ScriptError
    from hordegrid.server.host.settings import SettingsError
    from hordegrid.server.host.streams import write_in_background
    from hordegrid.spatial import MapError

    gc.freeze()
    gc.enable()
    if is_server:
        write_in_background()
    try:
        status = int(hordegrid.main(prog_name="hordegrid", standalone_mode=False) or 0)
        sys.stdout.flush()
        return status
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message(), err=True)
        return BAD_USAGE
    except click.Abort:
        return INTERRUPTED
    except click.ClickException as error:
        cause, status = error.format_message(), error.exit_code
    except (
        ScenarioError,
        SettingsError,
        AddressError,
        MapError,
        ArchiveError,
        ScriptError,
        BadInputError,
    ) as error:
        cause, status = _explain(error), RUN_TIME_FAILURE if _is_out_of_memory(error) else BAD_USAGE
    except (OSError, ChildError, MemoryError, GameError) as error:
        cause, status = _explain(error), RUN_TIME_FAILURE
    _complain(cause)
    return status
