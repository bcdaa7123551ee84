"""The entry point: dispatch, messages and exit statuses."""

import contextlib
import io
import json
import logging
import os
import shlex
import signal
import subprocess
import sys
import traceback
from datetime import datetime
from typing import NoReturn

from tfrl.cli.parser import parse
from tfrl.core.errors import InputError, RunError, SetInterrupted, UserCodeError
from tfrl.system.activity import heartbeat, note_output

# They wait for callers, a learner or a person, and say so themselves.
_WAITING_COMMANDS = ("serve", "actor", "play")


class _Messages(logging.Handler):
    """Looks up stderr each time, so that messages appear above a live progress bar."""

    with_times = False

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "beat"):
            note_output()
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        if self.with_times and not hasattr(record, "plain"):
            prefix = f"{datetime.now().astimezone().isoformat(timespec='seconds')} {prefix}"
        # Ctrl-C also ends a `| tee`, and a message that cannot be shown must not stop the save.
        with contextlib.suppress(OSError, RuntimeError):
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def main(argv: list[str]) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    logger, handler = logging.getLogger("tfrl"), _Messages()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        command, arguments = parse(argv)
        handler.with_times = command == "serve"
        as_json = arguments.pop("json", False)
        is_waiting = command in _WAITING_COMMANDS or any(x.lower().endswith("human") for x in argv)
        # An environment that prints must not spoil the one JSON object.
        with (
            contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout),
            contextlib.nullcontext() if is_waiting else heartbeat(),
        ):
            from tfrl.cli import commands, demo

            module = demo if command == "demo" else commands
            result, text = getattr(module, f"run_{command}")(arguments)
        if as_json or text:
            print(json.dumps(result) if as_json else text)
        return 0
    except (InputError, RunError, OSError) as error:
        if isinstance(error, UserCodeError):
            traceback.print_exception(error.__cause__)
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except MemoryError:
        print("Error: There is not enough memory. Lower the run's sizes.", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        if isinstance(error, SetInterrupted):
            words = argv if "run_dir" in arguments else [*argv, "--run-dir", str(error)]
            join = subprocess.list2cmdline if os.name == "nt" else shlex.join
            logger.info("To carry on with all the runs: tfrl %s", join(words))
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def run() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Any name prints on any console.
    # So that SIGTERM, like Ctrl-C, leaves no half-written export or data set behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = main(sys.argv[1:])
    if status == 130:
        # Everything is saved or given up by now, and no stuck thread may delay the exit.
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
