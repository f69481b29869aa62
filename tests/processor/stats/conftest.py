from tests.support.postgres import db, postgres, sqlite  # noqa: F401
