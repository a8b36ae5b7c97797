"""The process's log, on standard error, as text or as one JSON object to a line."""

import logging
import time
from datetime import UTC, datetime
from enum import StrEnum

import msgspec


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


class _Text(logging.Formatter):
    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))

    def formatMessage(self, record: logging.LogRecord) -> str:
        """Text from outside can neither forge a line nor steer the terminal."""
        line = super().formatMessage(record)
        return line if line.isprintable() else repr(line)[1:-1]


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


def configure_logs(style: LogFormat, level: LogLevel) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Json() if style is LogFormat.json else _Text("%(asctime)s %(levelname)s %(message)s")
    )
    # Only our own loggers go below WARNING: a library's debug lines may hold headers.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("api", "eventlog", "ops", "processors", "projections"):
        logging.getLogger(package).setLevel(level.upper())
