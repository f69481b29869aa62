"""The function that a Dask worker runs for every task.

Its name, arguments and reply use only built-in types and must stay as they are, so that a worker
and a client of different releases can tell that they differ.
"""

import logging
import pickle

from scoregate_processor.replay.cluster.engine import (
    Description,
    check_description,
    describe_engine,
)
from scoregate_processor.runtime.logs import format_stack_frames
from scoregate_schemas.errors import ScoregateError

type Reply = tuple[str, str | None, bytes]  # the worker's address, an error, the pickled result

log = logging.getLogger(__name__)


def run_task(client_engine: Description, pickled_task: bytes) -> Reply:
    """Errors are returned, because Dask would write a raised one to its logs and dashboard."""
    from distributed import get_worker

    address = get_worker().address
    try:
        check_description(describe_engine(), client_engine)
        return address, None, pickle.dumps(pickle.loads(pickled_task).run_task())
    except ScoregateError as error:
        return address, str(error), b""
    except Exception as error:
        log.error("a replay task failed: %s", format_stack_frames(error))
        return address, f"unexpected {type(error).__name__}; its log has the stack", b""
