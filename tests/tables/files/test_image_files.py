import gzip
import lzma

import numpy as np
import pytest
from folders_of_files import drawn, idx_bytes, save, write, write_shapes
from PIL import ExifTags, Image, ImageOps

from widemargin.tables.cells.images import ImageFormat
from widemargin.tables.files.datasets import read_files, training_files
from widemargin.tables.files.images import format_for, read_image
from widemargin.tables.grids.options import ReadOptions

GREY = drawn("slash", np.random.default_rng(0), (30, 20))
PIXELS, FORM = np.asarray(GREY), ImageFormat(30, 20, "RGB")


def read(path, target=None):
    options = {"needs_target": True, "progress": False}
    return read_files(training_files(path), target, {}, ReadOptions(), **options)


def labels(dataset):
    return dataset.target.counts


def ink(colour):
    image = Image.new("RGBA", GREY.size, colour)
    image.putalpha(ImageOps.invert(GREY))
    return image


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return GREY.transpose(Image.Transpose.ROTATE_90), {"exif": exif}


SAVED = {
    "rgb.png": (GREY.convert("RGB"), {}),
    "rgba.png": (GREY.convert("RGBA"), {}),
    "palette.gif": (GREY.convert("P"), {}),
    "cmyk.tif": (GREY.convert("CMYK"), {}),
    "plain.bmp": (GREY, {}),
    "lossless.webp": (GREY, {"lossless": True}),
    "a png.JPG": (GREY, {"format": "PNG"}),
    "black on nothing.png": (ink("black"), {}),
    "black on nothing, grey.png": (ink("black").convert("LA"), {}),
    "sixteen.png": (Image.fromarray(PIXELS * np.uint16(257)), {}),
    "sixteen.tif": (Image.fromarray((PIXELS * np.uint16(257)).astype(">u2")), {}),
    "sixteen.pgm": (Image.fromarray(PIXELS * np.uint16(257)), {}),
    "whole numbers.tif": (Image.fromarray(PIXELS.astype(np.int32) * 257), {}),
    "fractions.tif": (Image.fromarray(PIXELS / np.float32(255)), {}),
    "turned.png": turned(),
    "turned.tif": turned(),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_to_save_an_image_gives_the_same_pixels(name, tmp_path):
    image, options = SAVED[name]
    path = save(image, tmp_path / name, **options)
    assert format_for([path]) == FORM
    assert np.array_equal(read_image(path, FORM), PIXELS[..., None] * np.uint16(257))


def test_a_large_turned_photograph_is_upright_and_small(tmp_path):
    image, options = turned()
    path = save(image.resize((2000, 3000)).convert("RGB"), tmp_path / "photo.jpg", **options)
    assert format_for([path]) == ImageFormat(78, 52, "RGB")
    assert np.abs(read_image(path, FORM)[..., 0] / 257 - PIXELS).mean() < 3


def test_light_ink_on_nothing_is_not_lost(tmp_path):
    found = read_image(save(ink("white"), tmp_path / "a.png"), FORM)
    assert np.array_equal(found[..., 0] // 257, 255 - PIXELS)


def test_twelve_bits_keep_their_tones(tmp_path):
    deep = PIXELS * np.uint16(16)
    assert np.array_equal(
        read_image(save(Image.fromarray(deep), tmp_path / "a.png"), FORM)[..., 0], deep
    )


def test_an_image_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match="more than the limit of 200 pixels"):
        read_image(save(GREY, tmp_path / "a.png"), FORM)


def test_the_size_is_the_usual_one_and_colour_is_kept_if_any_image_has_it(tmp_path):
    save(GREY.resize((300, 7)), write_shapes(tmp_path, 3) / "bar" / "long.png")
    assert read(tmp_path).schema.images == ImageFormat(20, 20, "L")
    save(Image.new("RGB", (9, 9), "red"), tmp_path / "bar" / "red.png")
    assert read(tmp_path).schema.images == ImageFormat(20, 20, "RGB")


def test_clutter_is_passed_over_in_silence(tmp_path):
    write_shapes(tmp_path / "archive" / "shapes", 2)
    for name in [
        *(".DS_Store", "bar/Thumbs.db", "bar/desktop.ini", "bar/._patient-0.png", "README.md"),
        *("labels.csv", "__MACOSX/bar/a.png", "bar/.ipynb_checkpoints/a.png", "bar/patient-0.txt"),
    ]:
        write(tmp_path / "archive" / "shapes" / name, b"\0\1")
    (tmp_path / "archive" / "shapes" / "empty").mkdir()
    (tmp_path / "archive" / "shapes" / "bar" / "loop").symlink_to(tmp_path)
    assert labels(read(tmp_path)) == {"bar": 2, "ring": 2, "slash": 2}


def test_an_image_without_a_suffix_or_in_a_deeper_folder_counts(tmp_path):
    save(GREY, write_shapes(tmp_path, 2) / "bar" / "2024" / "May" / "scan", format="JPEG")
    assert labels(read(tmp_path))["bar"] == 3


def test_what_is_left_out_is_named(tmp_path):
    whole = (write_shapes(tmp_path, 3) / "bar" / "patient-0.png").read_bytes()
    write(tmp_path / "bar" / "cut.png", whole[:100])
    write(tmp_path / "ring" / "empty.jpg", b"")
    write(tmp_path / "letter" / "scan.pdf", b"%PDF")
    save(GREY, tmp_path / "cover.png")
    with pytest.warns(UserWarning, match="left out") as caught:
        assert len(read(tmp_path)) == 9
    said = " ".join(str(each.message) for each in caught)
    assert all(name in said for name in ("cut.png", "empty.jpg", "scan.pdf", "cover.png"))


def test_a_folder_of_unreadable_images_is_refused(tmp_path):
    for name in "a/1.heic", "b/1.heic":
        write(tmp_path / name, b"\0\0\0\x18ftypheic")
    with pytest.raises(ValueError, match=r"1\.heic is damaged, or in none of the formats PNG"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("train", "test"),
    [("train", "test"), ("Training", "Validation"), ("seg_train/seg_train", "seg_test/seg_test")],
)
def test_only_the_training_part_is_learnt_from(train, test, tmp_path):
    write_shapes(tmp_path / train, 3)
    write_shapes(tmp_path / test, 2, seed=1)
    dataset = read(tmp_path)
    assert labels(dataset) == {"bar": 3, "ring": 3, "slash": 3}
    assert f"left out '{test.split('/')[0]}'" in dataset.notes[0]


def test_the_parts_may_lie_within_the_classes(tmp_path):
    random = np.random.default_rng(0)
    for name in "a/train/1", "a/train/2", "a/test/1", "b/train/1", "b/test/1":
        save(drawn("ring", random), tmp_path / f"{name}.png")
    assert labels(read(tmp_path)) == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    "names",
    [
        ("train", "car"),
        ("train_station", "test_tube"),
        ("A", "a"),
        ("license", "passport"),
        ("01", "1"),
        ("nan", "?"),
    ],
)
def test_any_folder_names_a_class(names, tmp_path):
    random = np.random.default_rng(0)
    for name in names:
        save(drawn("ring", random), tmp_path / name / "1.png")
    assert set(read(tmp_path).target.labels()) == set(names)


def test_folders_above_the_classes_are_pointed_out(tmp_path):
    for year in 2023, 2024:
        write_shapes(tmp_path / str(year), 2, seed=year)
    with pytest.warns(UserWarning, match="If those are the classes, pass --target subfolder"):
        assert labels(read(tmp_path)) == {"2023": 6, "2024": 6}
    assert labels(read(tmp_path, "subfolder")) == {"bar": 4, "ring": 4, "slash": 4}


def test_a_flat_folder_has_no_classes(tmp_path):
    with pytest.raises(ValueError, match="not a folder of them for each class"):
        read(write_shapes(tmp_path, 3) / "bar")


def test_one_image_in_two_classes_is_pointed_out(tmp_path):
    write(
        tmp_path / "ring/copy.png", (write_shapes(tmp_path, 2) / "bar/patient-1.png").read_bytes()
    )
    with pytest.warns(UserWarning, match=r"another class.*patient-1\.png and .*copy\.png"):
        read(tmp_path)


def test_a_folder_of_tables_is_not_taken_for_texts(tmp_path):
    for name in "2023/a.csv", "2024/a.csv", "2024/about.txt":
        write(tmp_path / name, "a,b\n1,2\n")
    assert training_files(tmp_path) is None


STACK = np.random.default_rng(0).integers(256, size=(5, 4, 3)).astype(np.uint8)
DIGITS = np.array([3, 1, 3, 40, 1], np.uint8)


@pytest.mark.parametrize(
    ("images", "answers"),
    [
        ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
        ("train-images.idx3-ubyte.gz", "train-labels.idx1-ubyte.gz"),
        ("t10k-images-idx3-ubyte.xz", "t10k-labels-idx1-ubyte"),
        ("images", "labels"),
    ],
)
def test_an_idx_pair_is_found_from_either_file_or_their_folder(images, answers, tmp_path):
    for name, array in (images, STACK), (answers, DIGITS):
        pack = {"gz": gzip.compress, "xz": lzma.compress}.get(name[-2:], bytes)
        write(tmp_path / name, pack(idx_bytes(array)))
    for path in tmp_path / images, tmp_path / answers, tmp_path:
        dataset = read(path)
        column = dataset.inputs["image"]
        assert np.array_equal(column.images[column.values, ..., 0] // 257, STACK)
        assert dataset.target.labels().tolist() == DIGITS.tolist()


@pytest.mark.parametrize(
    ("images", "answers", "cause"),
    [
        (idx_bytes(STACK), None, "their labels are not beside it"),
        (idx_bytes(STACK)[:-1], idx_bytes(DIGITS), "59 bytes of data, for the shape 5 x 4 x 3"),
        (idx_bytes(STACK), idx_bytes(DIGITS[:4]), "has 5 images, but .* has 4 labels"),
        (idx_bytes(STACK[0]), idx_bytes(DIGITS), "not of 8-bit images"),
    ],
    ids=range(4),
)
def test_a_faulty_idx_pair_is_refused(images, answers, cause, tmp_path):
    if answers:
        write(tmp_path / "labels-idx1", answers)
    with pytest.raises(ValueError, match=cause):
        read(write(tmp_path / "images-idx3", images))
