"""A report as the bytes of a mail.

This uses the `email.mime` classes. `EmailMessage` takes over three times as long, which decides how
fast a storm is mailed, and it decodes `=?…?=` in a header's value, which a label could hold.
"""

from binascii import b2a_qp
from collections.abc import Sequence
from datetime import datetime
from email.header import Header
from email.mime.multipart import MIMEMultipart
from email.mime.nonmultipart import MIMENonMultipart
from email.policy import compat32
from email.utils import format_datetime, formataddr, parseaddr

from domain.incidents.notification import Report

_WIRE = compat32.clone(linesep="\r\n", max_line_length=0)
_BOUNDARY = "=_hookledger"  # quoted-printable text cannot hold `=_`


def compose(
    report: Report,
    sender: str,
    recipients: Sequence[str],
    date: datetime,
    message_id: str,
    thread: Sequence[str] = (),
) -> bytes:
    parts = [_part(report.text, "plain"), _part(report.html, "html")]
    message = MIMEMultipart("alternative", _BOUNDARY, parts)
    plain = report.subject.isascii() and "=?" not in report.subject
    message["Subject"] = (
        report.subject if plain else Header(report.subject, "utf-8", header_name="Subject").encode()
    )
    message["From"] = formataddr(parseaddr(sender))
    message["To"] = ",\n ".join(recipients)
    message["Date"] = format_datetime(date)
    message["Message-ID"] = message_id
    if thread:
        message["In-Reply-To"] = thread[-1]
        message["References"] = "\n ".join(thread)
    message["Auto-Submitted"] = "auto-generated"
    return message.as_bytes(policy=_WIRE)


def _part(text: str, subtype: str) -> MIMENonMultipart:
    part = MIMENonMultipart("text", subtype, charset="utf-8")
    part["Content-Transfer-Encoding"] = "quoted-printable"
    part.set_payload(b2a_qp(text.encode()).decode("ascii"))
    return part
