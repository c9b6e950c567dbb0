"""Writes the files of the manual into a folder: python examples/samples.py FOLDER

The tumours and digits are real. The others are made up, in the shape of such data, so that nothing
has to be downloaded. Scores on them say nothing about real data.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_digits


def tumours(_):
    bunch = load_breast_cancer()
    columns = dict(zip(bunch.feature_names, bunch.data.T, strict=True))
    return {"id": 1000 + np.arange(569), "diagnosis": bunch.target_names[bunch.target]} | columns


def messages(random, rows=600):
    words = {
        "ham": "see you at home late lunch tomorrow thanks sorry call me when the bus is free",
        "spam": "win a free prize claim cash now urgent call 09061701461 you have the offer !",
    }
    labels = random.choice(["ham", "spam"], rows, p=[0.8, 0.2])
    texts = [" ".join(random.choice(words[k].split(), random.integers(3, 10))) for k in labels]
    return {"label": labels, "message": texts}


def houses(random, rows=1000):
    area, built = random.uniform(35, 220, rows).round(), random.integers(1900, 2024, rows)
    district = random.choice(["centre", "harbour", "hills"], rows)
    rate = np.where(district == "centre", 5200, 3400) + 0.3 * (built - 1965) ** 2
    garden = np.where(random.random(rows) < 0.1, "", random.integers(0, 900, rows).astype(str))
    price = (area * rate * random.lognormal(0, 0.08, rows)).round(-3)
    return {"area": area, "built": built, "district": district, "garden": garden, "price": price}


def visits(random, patients=150):
    """Four of each patient. They are much alike, so a random split would flatter a model."""
    patient = np.repeat(np.arange(patients), 4)
    age, weight, pressure, glucose = random.normal(size=(4, patients))[:, patient]
    is_ill = (glucose + 0.5 * age + random.normal(0, 0.8, patients)[patient]) > 0.3
    noise = random.normal(0, 0.1, (3, len(patient)))
    return {
        "patient": [f"P{number:03}" for number in patient],
        "age": (55 + 12 * age).round(),
        "weight": (78 + 12 * (weight + noise[0])).round(1),
        "pressure": (130 + 15 * (pressure + noise[1])).round(),
        "glucose": (6 + glucose + noise[2]).round(1),
        "ill": np.where(is_ill, "yes", "no"),
    }


def demand(random, rows=24 * 70):
    hours = np.arange(rows)
    load = 600 - 200 * np.cos(hours * np.pi / 12) - 120 * (hours // 24 % 7 >= 5) + hours / 20
    load[900:910] = 250  # an outage
    times = np.datetime64("2024-01-01T00:00") + hours * np.timedelta64(1, "h")
    return {"time": times, "load": (load + random.normal(0, 20, rows)).round()}


def sales(random, days=134):
    """Of three shops. The last two weeks have their prices, and no sales yet."""
    day, shop = np.divmod(np.arange(3 * days), 3)
    price = random.choice([2.0, 2.5, 3.0], len(day), p=[0.15, 0.6, 0.25])
    mean = np.array([80, 300, 900])[shop] * (1 + 0.4 * (day % 7 >= 5)) * (price / 2.5) ** -1.5
    sold = np.where(day < days - 14, random.poisson(mean).astype(str), "")
    names = np.array(["Hull", "York", "Leeds"])[shop]
    return {"day": np.datetime64("2024-01-01") + day, "shop": names, "price": price, "sold": sold}


def payments(random, rows=2000):
    fraud = random.random(rows) < 0.01
    return {
        "amount": random.lognormal(3 + 2.5 * fraud, 0.7).round(2),
        "km_from_home": random.lognormal(1.5 + 3 * fraud, 0.8).round(1),
        "channel": np.where(fraud | (random.random(rows) < 0.3), "online", "shop"),
        "fraud": fraud.astype(int),
    }


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])


def write_libsvm(folder):
    X, y = load_breast_cancer(return_X_y=True)
    later = np.arange(len(y)) % 5 == 0
    for name, rows in ("tumours", ~later), ("new_tumours", later):
        dump_svmlight_file(X[rows], y[rows], str(folder / f"{name}.libsvm"), zero_based=False)


def write_folders(folder):
    """Of images and of mail, with a fifth of each for testing."""

    def path_of(name, label, number, suffix):
        own = folder / name / ("train" if number % 5 else "test") / str(label)
        own.mkdir(parents=True, exist_ok=True)
        return own / f"{number}{suffix}"

    digits = load_digits()
    for number in range(500):
        image = Image.fromarray((255 - 15 * digits.images[number]).astype(np.uint8))
        image.save(path_of("digits", digits.target[number], number, ".png"))
    mail = messages(np.random.default_rng(0), 200)
    for number, (label, text) in enumerate(zip(*mail.values(), strict=True)):
        path_of("mail", label, number, ".eml").write_text(f"Subject: Hello\n\n{text}\n")


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for make in tumours, messages, houses, visits, demand, sales, payments:
        columns, name = make(np.random.default_rng(0)), make.__name__
        rows = list(zip(*columns.values(), strict=True))
        if make not in (visits, demand, sales):  # every fifth row stands for those that come later
            write(folder / f"new_{name}.csv", columns, rows[::5])
            del rows[::5]
        write(folder / f"{name}.csv", columns, rows)
    write_libsvm(folder)
    write_folders(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build"))
