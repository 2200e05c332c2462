"""Escaping untrusted text for terminals, logs and spreadsheets."""

import logging
import re

# C0 and C1 controls, line separators, bidirectional overrides, and the surrogates of undecodable file names.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-+=@\uff0d\uff0b\uff1d\uff20].", re.DOTALL)  # spreadsheets accept the fullwidth forms too
_SIGNED_VALUE = re.compile(r"[-+](\d[\w .:]*(e[-+]\d+)?|Infinity)", re.ASCII | re.IGNORECASE)


def escape_control_characters(text: str) -> str:
    """Replace each control character, newlines included, with its Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_lines(text: str) -> str:
    """Escape the control characters of a multi-line message, except its newlines."""
    return "\n".join(map(escape_control_characters, text.split("\n")))


def escape_formula(cell: str) -> str:
    """Prefix `'` to a CSV cell that a spreadsheet would evaluate. Signed numbers and intervals are unchanged."""
    return f"'{cell}" if _FORMULA.match(cell) and not _SIGNED_VALUE.fullmatch(cell) else cell


def escape_log_records() -> None:
    """Escape this package's log messages for every handler added later, or on the root logger. Idempotent."""
    logging.getLogger("ntl_tasks").addHandler(_ESCAPING_HANDLER)


class _EscapingHandler(logging.Handler):
    """Rewrites records in place. A handler, since a logger's filters do not see the records of its children."""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if (escaped_message := escape_control_characters(message)) != message:
            record.msg, record.args = escaped_message, ()


_ESCAPING_HANDLER = _EscapingHandler()
