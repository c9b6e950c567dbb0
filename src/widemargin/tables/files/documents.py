"""The words of a text file, a web page or a mail message, as a reader would see them."""

import contextlib
import email
import email.policy
import io
import re
from email.message import MIMEPart
from html.parser import HTMLParser
from pathlib import Path

from widemargin.tables.readers.streams import encoding_of, is_binary, read_blocks

_HEADERS = re.compile(rb"(?:From .*\n)?((?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)++)")
_OF_MAIL = re.compile(
    rb"^(from|to|date|subject|received|return-path|message-id|mime-version|content-type):",
    re.IGNORECASE | re.MULTILINE,
)
_OF_A_MAILER = "received", "return-path", "message-id", "mime-version", "content-type"
_OF_A_MEMO = re.compile(r"(?i)from|to|b?cc|date|sent|subject|x-.*")
# Python's `mailbox` would also cut a single message at any line that starts with "From ".
_NEXT_MESSAGE = re.compile(rb"^From \S+ .*\d\d:\d\d.*\n(?=[!-9;-~]+:)", re.MULTILINE)
# What a filter has added to the subject gives the class away, and new mail will not have it.
_FILTERS_MARK = re.compile(r"(?i)[\[{(*]\**\s*(possible |suspected )?(spam|junk)\??\s*[\]})*]\**")
_UNSEEN_TAGS = "script", "style", "title"
_WITHIN_A_WORD = "a", "b", "i", "u", "em", "strong", "span", "font", "small", "big"


def read_documents(path: Path, encoding: str | None) -> list[str]:
    """One text, or one for each message of a mailbox. A ValueError's words follow its name."""
    try:
        content = b"".join(read_blocks(path, "it", whole=True))
        if not _is_mail(content):
            text = _decoded(content, encoding).removeprefix("\N{BYTE ORDER MARK}").lstrip()
            if is_binary(text):
                raise ValueError("it is a binary file")
            text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
            if not _is_mail(content := text.encode()):  # an editor may have saved it again
                is_page = path.suffix.lower() in (".html", ".htm")
                return [_without_markup(text) if is_page else text]
            encoding = "utf-8"
        messages = _NEXT_MESSAGE.split(content) if content.startswith(b"From ") else [content]
        return [_of_message(each, encoding) for each in messages if each]
    except Exception as error:  # `email` raises errors of many types on malformed headers
        raise ValueError(f"cannot be read ({getattr(error, 'strerror', 0) or error})") from error


def _decoded(content: bytes, encoding: str | None) -> str:
    """One stray byte should not cost a document its answer."""
    return content.decode(encoding or encoding_of(content), "replace")


def _is_mail(content: bytes) -> bool:
    """Some collections of mail keep only the subject, and may not set it off from the body."""
    headers = _HEADERS.match(content)
    found = {name.lower() for name in _OF_MAIL.findall(headers[1])} if headers else set()
    return len(found) > 1 or b"subject" in found


def _of_message(content: bytes, encoding: str | None) -> str:
    """The subject and the body. Other headers tell how the mail was collected or filtered."""
    message = email.message_from_bytes(content, policy=email.policy.default)
    headers = [(name.lower(), value) for name, value in message.raw_items()]
    lines = [value for name, value in headers if name == "subject"][:1]
    if not any(name in _OF_A_MAILER or (name == "from" and "@" in v) for name, v in headers):
        # A ticket or a note that only starts like mail may have its words in other fields.
        lines += [value for name, value in headers if not _OF_A_MEMO.fullmatch(name)]
    raw = " ".join(lines)
    raw = raw if raw.isascii() else _decoded(raw.encode(errors="surrogateescape"), encoding)
    subject = _FILTERS_MARK.sub(" ", message.policy.header_fetch_parse("subject", raw))
    bodies = (message.get_body([kind]) for kind in ("plain", "html"))
    texts = (_of_part(body, encoding) for body in bodies if body is not None)
    body = next((text for text in texts if text.strip()), "")
    if message.get_content_maintype() == "multipart" and not message.is_multipart():
        body = _of_part(message, encoding)  # its boundary is missing
    return f"{subject}\n{body}".encode(errors="replace").decode()


def _of_part(part: MIMEPart, encoding: str | None) -> str:
    content, text = part.get_payload(decode=True), None
    assert isinstance(content, bytes)
    with contextlib.suppress(LookupError, ValueError):  # mail often names a wrong character set
        text = content.decode(part.get_content_charset(encoding or "utf-8"))
    text = _decoded(content, encoding) if text is None else text
    return _without_markup(text) if part.get_content_subtype() == "html" else text


class _PageText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_seen = True

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_seen = tag not in _UNSEEN_TAGS

    def handle_endtag(self, tag: str) -> None:
        self._is_seen = True
        self.pieces.append("" if tag in _WITHIN_A_WORD else " ")

    def handle_data(self, data: str) -> None:
        self.pieces.append(data * self._is_seen)


def _without_markup(page: str) -> str:
    parser = _PageText()
    parser.feed(page)
    parser.close()
    return "".join(parser.pieces)
