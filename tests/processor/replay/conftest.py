from tests.support.replay import list_state_files  # noqa: F401
