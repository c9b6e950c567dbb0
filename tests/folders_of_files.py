"""Writes small folders of images and mail."""

import struct
from email.message import EmailMessage

import numpy as np
from PIL import Image, ImageDraw

SHAPES = "bar", "ring", "slash"
WORDS = {
    "ham": "see you at home late lunch tomorrow thanks sorry call me when the bus is free",
    "spam": "win a free prize claim cash now urgent call 09061701461 you have the offer !",
}


def drawn(shape, random, size=(20, 20)):
    """Dark on white, in a place of its own."""
    image = Image.new("L", (80, 80), 255)
    pen, (a, b, c, d) = ImageDraw.Draw(image), random.integers(12, 28, 4).tolist()
    style = {"width": int(random.integers(5, 10))}
    if shape == "ring":
        pen.ellipse((a, b, 80 - c, 80 - d), outline=0, **style)
    else:
        pen.line(
            (a, 20 + b, 80 - c, 20 + d) if shape == "bar" else (a, b, 80 - c, 80 - d), 0, **style
        )
    return image.resize(size)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_shapes(folder, count=20, seed=0, shapes=SHAPES):
    random = np.random.default_rng(seed)
    for shape in shapes:
        for number in range(count):
            save(drawn(shape, random), folder / shape / f"patient-{number}.png")
    return folder


def message(subject, body, **options):
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "ann@example.org", "bob@example.org", subject
    mail.set_content(body, **options)
    return mail


def write_mail(folder, count=30, seed=0):
    random = np.random.default_rng(seed)
    for label, words in WORDS.items():
        for number in range(count):
            subject, body = (" ".join(random.choice(words.split(), n)) for n in (2, 9))
            write(folder / label / f"patient-{number}.eml", message(subject, body).as_bytes())
    return folder


def idx_bytes(array):
    return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.tobytes()
