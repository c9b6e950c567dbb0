import gzip
import zlib

import pytest
from folders_of_files import message, write

from widemargin.tables.files.documents import read_documents

SUBJECT, BODY = "Café offer", "A naïve price of 5 € for you"
PAGE = "<html><style>p {color: red}</style><p>A na&iuml;ve pr<b>ice</b><br>of 5 &euro; for you</p>"
PLAIN = message(SUBJECT, BODY).as_bytes()
FROM = b"From ann@example.org  Thu Aug 22 13:17:22 2002\n"


def with_attachment():
    mail = message(SUBJECT, BODY)
    mail.add_alternative("<p>other words</p>", subtype="html")
    mail.add_attachment("attached words", filename="a.txt")
    mail.add_attachment(b"\0\1", "image", "png")
    return mail.as_bytes()


def with_an_empty_plain_part():
    mail = message(SUBJECT, " ")
    mail.add_alternative(PAGE, subtype="html")
    return mail.as_bytes()


TEXT = f"{SUBJECT}\n{BODY}"
SAVED = {
    "plain.eml": PLAIN,
    "00001.7848dde1": FROM + PLAIN,
    "windows.eml": PLAIN.replace(b"\n", b"\r\n"),
    "old mac.eml": PLAIN.replace(b"\n", b"\r"),
    "base64.eml": message(SUBJECT, BODY, cte="base64").as_bytes(),
    "quoted.eml": message(SUBJECT, BODY, cte="quoted-printable", charset="cp1252").as_bytes(),
    "page.eml": message(SUBJECT, PAGE, subtype="html").as_bytes(),
    "attachment.eml": with_attachment(),
    "empty part.eml": with_an_empty_plain_part(),
    "unknown set.eml": PLAIN.replace(b'"utf-8"', b'"default"'),
    "wrong set.eml": PLAIN.replace(b'"utf-8"', b'"us-ascii"'),
    "filtered.eml": b"X-Spam-Flag: YES\n" + message(f"***SPAM*** {SUBJECT}", BODY).as_bytes(),
    "notepad.eml": PLAIN.decode().encode("utf-16"),
    "packed.eml.gz": gzip.compress(PLAIN),
    "subject only.txt": f"Subject: {TEXT}".encode(),
    "subject only, cp1252.txt": f"Subject: {TEXT}".encode("cp1252"),
    "ticket.txt": f"Subject: {SUBJECT}\nDescription: {BODY}\n".encode(),
    "memo.txt": f"Date: 3 May\nFrom: Dr Lee\nFinding: {SUBJECT}\n\n{BODY}".encode(),
    "news": f"From: ann@example.org\nSubject: {SUBJECT}\nLines: 1\n\n{BODY}".encode(),
    "utf-8.txt": TEXT.encode("utf-8-sig"),
    "utf-16.txt": TEXT.encode("utf-16"),
    "cp1252.txt": TEXT.encode("cp1252"),
    "page.html": f"<h1>{SUBJECT}</h1>{PAGE}".encode(),
}


def words(path, encoding=None):
    return [" ".join(text.split()) for text in read_documents(path, encoding)]


@pytest.mark.parametrize("name", SAVED)
def test_each_way_to_save_a_text_gives_the_same_words(name, tmp_path):
    assert words(write(tmp_path / name, SAVED[name])) == [f"{SUBJECT} {BODY}"]


def test_a_mailbox_gives_each_message(tmp_path):
    mails = (message(subject, "From me to you").as_bytes() for subject in "ab")
    path = write(tmp_path / "Junk", b"\n".join(FROM + mail for mail in mails))
    assert words(path) == ["a From me to you", "b From me to you"]


def test_prose_with_a_colon_is_no_mail(tmp_path):
    assert words(write(tmp_path / "a.txt", "Date: a fruit\n\nsweet")) == ["Date: a fruit sweet"]


def test_an_encoding_can_be_named(tmp_path):
    assert words(write(tmp_path / "a.txt", "привет".encode("cp1251")), "cp1251") == ["привет"]


def test_a_binary_file_is_refused(tmp_path):
    with pytest.raises(ValueError, match="binary"):
        words(write(tmp_path / "a.txt", zlib.compress(PLAIN) + bytes(99)))
