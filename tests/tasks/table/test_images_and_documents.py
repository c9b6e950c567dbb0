import base64
import csv
import io
import pickle
import re
import zipfile

import numpy as np
import pytest
from folders_of_files import (
    SHAPES,
    drawn,
    idx_bytes,
    message,
    save,
    write,
    write_mail,
    write_shapes,
)
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from typer.testing import CliRunner

import widemargin as wm
from widemargin.cli.app import app
from widemargin.selection.near_copies import originals

LOGISTIC = {"model": "logistic", "parameters": {"C": 1}}


def run(*words, status=0, **options):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder / "train", 30)
    write_shapes(folder / "test", 10, seed=1)
    return folder


@pytest.fixture(scope="module")
def model(shapes):
    return wm.fit(shapes, model="svm")


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    wm.save(model, path := tmp_path_factory.mktemp("models") / "shapes.wm")
    return path


def test_it_learns_from_the_training_part_and_is_scored_on_the_other(model, shapes, saved):
    assert model.summary_["rows"] == 90
    figures = wm.load(saved).evaluate(shapes)
    assert (figures["rows"], figures["accuracy"]) == (30, 1)


def test_each_answer_names_its_file(saved, shapes, tmp_path):
    random = np.random.default_rng(5)
    paths = {
        str(save(drawn(shape, random, size).convert("RGB"), tmp_path / name)): shape
        for shape, size, name in zip(
            SHAPES, [(50, 50), (640, 480), (20, 20)], ["2.jpg", "10.png", "=a.bmp"], strict=True
        )
    }
    write(tmp_path / "1.png", b"broken")
    with pytest.warns(UserWarning, match=r"1\.png is damaged"):
        assert list(wm.load(saved).predict_files(tmp_path).items()) == list(paths.items())
    (tmp_path / "1.png").unlink()
    assert {r["file"]: r["prediction"] for r in rows_of(run("predict", saved, tmp_path))} == paths
    [row] = rows_of(run("predict", saved, tmp_path / "10.png"))
    assert (row["file"], row["prediction"]) == (str(tmp_path / "10.png"), "ring")
    assert wm.load(saved).predict(list(paths)[::-1]).tolist() == list(SHAPES[::-1])


def test_arrays_and_idx_files_give_the_answers_of_image_files(model, shapes, tmp_path):
    paths = sorted((shapes / "test").glob("*/*1.png"))
    stack = np.array([np.asarray(Image.open(path)) for path in paths])
    for given in stack, stack[..., None].repeat(3, 3), write(tmp_path / "images", idx_bytes(stack)):
        assert np.array_equal(model.predict_proba(given), model.predict_proba(paths))
    assert np.array_equal(model.predict_proba(np.asfortranarray(stack)), model.predict_proba(paths))


def test_light_on_dark_is_read_as_dark_on_light(model, tmp_path):
    image = drawn("ring", np.random.default_rng(7))
    with pytest.warns(UserWarning, match="Swapped light and dark in 1 image"):
        found = model.predict_proba(save(ImageOps.invert(image), tmp_path / "a.png"))
    assert np.allclose(found, model.predict_proba(save(image, tmp_path / "b.png")))


@pytest.mark.parametrize("colours", [("red", "green"), ("black", "white")])
def test_colour_alone_can_tell_the_class(colours, tmp_path):
    random = np.random.default_rng(0)
    for colour in colours:
        for number in range(20):
            plain = np.asarray(Image.new("RGB", (16, 16), colour))
            noisy = (plain + random.normal(0, 20, (16, 16, 1))).clip(0, 255).astype(np.uint8)
            save(Image.fromarray(noisy), tmp_path / colour / f"{number}.png")
    assert wm.fit(tmp_path, **LOGISTIC).summary_["held_out"]["accuracy"] == 1


def test_wrong_input_is_refused_by_its_cause(model, saved, shapes, tmp_path):
    with pytest.raises(ValueError, match=r"a\.csv has no images"):
        model.predict(write(tmp_path / "a.csv", "image\n1\n"))
    with pytest.raises(ValueError, match=r"a\.png is damaged"):
        model.predict([write(tmp_path / "a.png", b"broken")])
    with pytest.raises(ValueError, match="looks like one image"):
        model.predict(np.zeros((20, 20, 3), np.uint8))
    with pytest.raises(FileNotFoundError):
        model.predict(tmp_path / "absent.png")
    with pytest.raises(ValueError, match="not a folder of them for each class"):
        model.evaluate(shapes / "test" / "bar")
    with pytest.raises(ValueError, match="not images"):
        wm.fit(shapes, model="learnt-kernel")
    assert "no columns for --keep" in run("predict", saved, shapes, "--keep", "a", status=1).stderr


def noise(random):
    return Image.fromarray(random.integers(256, size=(6, 6), dtype=np.uint8)).resize((24, 24))


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_copies_saved_in_other_ways_do_not_flatter_the_score(tmp_path):
    random = np.random.default_rng(0)
    for number in range(120):
        image, folder = noise(random), tmp_path / "ab"[number % 2]
        save(image, folder / f"{number}.png")
        save(image, folder / f"{number} (1).jpg")
        save(image.resize((60, 60)), folder / f"{number} large.png")
    summary = wm.fit(tmp_path, **LOGISTIC).summary_
    assert summary["validation"]["copies"]
    assert summary["held_out"]["accuracy"] < 0.8


def test_images_that_merely_look_alike_are_no_copies():
    random = np.random.default_rng(0)
    alike = np.repeat([1000, 60000], 100)[:, None, None, None] + random.integers(
        99, size=(200, 9, 9, 1)
    )
    assert len(set(originals(alike.astype(np.uint16)))) == 200


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_one_persons_folder_stays_on_one_side_of_the_split(tmp_path):
    random = np.random.default_rng(0)
    for person in range(40):
        own = noise(random)
        for number in range(8):
            path = tmp_path / "ab"[person % 2] / f"person {person}" / f"{number}.png"
            save(Image.blend(own, noise(random), 0.35), path)
    summary = wm.fit(tmp_path, **LOGISTIC).summary_
    assert summary["validation"]["group"] == "subfolder"
    assert summary["held_out"]["accuracy"] < 0.9 < summary["validation"]["random_split"]["accuracy"]


def test_an_explanation_points_at_the_part_that_differs(tmp_path):
    random = np.random.default_rng(0)
    for number in range(60):
        pixels = random.integers(100, 140, (16, 32), dtype=np.uint8)
        pixels[2:5, 25:28] = 255 if number % 2 else 120
        save(Image.fromarray(pixels), tmp_path / ["bare", "spot"][number % 2] / f"{number}.png")
    fitted = wm.fit(tmp_path, model="svm")
    found = wm.explain(fitted, [tmp_path / "bare" / "0.png", tmp_path / "spot" / "1.png"])
    assert np.allclose(found.base_values + found.values.sum(axis=1), found.outputs)
    assert found.images.shape == (2, 16, 32)
    for row in 0, 1:  # either way, the spot's place speaks for the answer, and so is blue
        shown = wm.plot.image(found, Figure().add_subplot(), row=row).images[0].get_array()
        blueness = shown[..., 2] - shown[..., 0]
        y, x = np.unravel_index(blueness.argmax(), blueness.shape)
        assert abs(y - 3) <= 2
        assert abs(x - 26) <= 2


def test_the_command_draws_an_explanation_and_spares_other_pictures(saved, shapes, tmp_path):
    picture, given = tmp_path / "why.png", shapes / "test" / "ring" / "patient-0.png"
    for _ in range(2):  # it may replace its own outputs
        result = run("explain", saved, given, "--picture", picture, "-o", tmp_path / "why.csv")
    assert f"Row 1, {given}: 'ring' against" in result.stdout
    with Image.open(picture) as image:
        assert np.ptp(np.asarray(image.convert("RGB")), axis=2).max() > 50  # it has colour
    other = write(tmp_path / "mine.png", given.read_bytes())
    assert "is not a picture" in run("explain", saved, given, "--picture", other, status=1).stderr


def pictures(path):
    found = re.findall(r'alt="A chart: (.*?)" src="data:[^,]*,(.*?)"', path.read_text("utf-8"))
    return {title: base64.b64decode(content).decode() for title, content in found}


def test_the_report_shows_the_mistaken_image(saved, tmp_path):
    folder = write_shapes(tmp_path / "rows", 3, seed=2)
    save(drawn("ring", np.random.default_rng(9)), folder / "bar" / "<b>$x$.png")
    wm.report(wm.load(saved), tmp_path / "r.html", X=folder)
    shown = pictures(tmp_path / "r.html")
    assert shown["The mistaken images"].count("taken for") == 1
    assert "taken for ring" in shown["The mistaken images"]
    assert "&lt;b&gt;$x$.png" in shown["The mistaken images"]
    assert shown["Why it answers as it does"].count("against") == 3
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "bar/&lt;b&gt;$x$.png" in page
    assert str(tmp_path) not in page


@pytest.mark.parametrize("make", [write_shapes, write_mail])
def test_files_are_named_in_the_report_of_a_fit_but_not_in_the_model(make, tmp_path):
    first, second, *_ = sorted(make(tmp_path / "rows", 40).iterdir())
    for path in sorted(second.iterdir())[::3]:  # so that there are mistakes
        path.rename(first / f"moved {path.name}")
    fitted = wm.fit(tmp_path / "rows", **LOGISTIC)
    wm.report(fitted, tmp_path / "r.html")
    assert "patient-" in (tmp_path / "r.html").read_text("utf-8")
    wm.save(fitted, tmp_path / "m.wm")
    with zipfile.ZipFile(tmp_path / "m.wm") as archive:
        contents = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(fitted)
    assert b"patient" not in contents
    assert tmp_path.name.encode() not in contents
    wm.report(wm.load(tmp_path / "m.wm"), tmp_path / "r.html")
    assert "keeps neither the files" in (tmp_path / "r.html").read_text("utf-8")


def test_a_compressed_model_still_reads_images(model, shapes):
    assert wm.compress(model, 12).evaluate(shapes)["accuracy"] > 0.9


def test_folders_may_name_amounts(tmp_path):
    random = np.random.default_rng(0)
    for number in range(60):
        pixels = (20 * (number % 10) + random.integers(30, size=(8, 8))).astype(np.uint8)
        save(Image.fromarray(pixels), tmp_path / "rows" / str(number % 10) / f"{number}.png")
    fitted = wm.fit(tmp_path / "rows", task="regression", model="linear")
    assert fitted.evaluate(tmp_path / "rows")["r2"] > 0.9
    wm.report(fitted, tmp_path / "r.html", X=tmp_path / "rows")
    assert "Where it looks" in pictures(tmp_path / "r.html")


def test_mail_from_a_folder_a_file_a_pipe_or_a_table(tmp_path):
    path = tmp_path / "mail.wm"
    run("fit", write_mail(tmp_path / "mail"), "-o", path, "--model", "logistic")
    assert wm.load(path).evaluate(write_mail(tmp_path / "later", 10, seed=1))["accuracy"] == 1
    mail = message("urgent", "claim a cash prize\nnow").as_bytes()
    results = [
        run("predict", path, write(tmp_path / "inbox" / "1", mail)),
        run("predict", path, tmp_path / "inbox"),
        run("predict", path, "-", input=mail),
        run("predict", path, write(tmp_path / "a.txt", "urgent\nclaim a cash prize\nnow\n")),
        run("predict", path, write(tmp_path / "a.csv", "text\nurgent claim a cash prize now\n")),
    ]
    [chance] = {row["probability_spam"] for result in results for row in rows_of(result)}
    assert float(chance) > 0.9
    assert "'prize'" in run("explain", path, tmp_path / "inbox").stdout
    with pytest.raises(TypeError, match=r"as a pathlib\.Path, or each text as \{'text': text\}"):
        wm.load(path).predict(["claim a cash prize"])
    assert wm.load(path).predict([{"text": "claim a cash prize"}]).tolist() == ["spam"]


def test_a_model_of_a_table_of_texts_takes_mail_too(tmp_path):
    rows = [{"note": f"{w} {k}", "y": w} for k in "abcdefghij" for w in ("prize", "lunch")]
    fitted = wm.fit(rows, target="y", kinds={"note": "text"}, **LOGISTIC)
    path = write(tmp_path / "a.eml", message("a", "prize").as_bytes())
    assert fitted.predict_files(tmp_path) == fitted.predict_files(path) == {str(path): "prize"}
    assert len(fitted.predict(write(tmp_path / "lines.txt", "note\na prize\nlunch b\n"))) == 2


@pytest.mark.parametrize("make", [write_shapes, write_mail])
def test_a_model_of_files_has_no_coefficient_table(make, tmp_path):
    folder, path, page = make(tmp_path / "files"), tmp_path / "m.wm", tmp_path / "r.html"
    result = run("fit", folder, "-o", path, "--model", "logistic", "-C", 1, "--report", page)
    assert "coefficients" not in wm.load(path).summary_
    assert not re.search("coefficient|summarize", result.stdout + page.read_text())
    assert "no table with numbers" in run("summarize", path, folder, status=1).stderr
