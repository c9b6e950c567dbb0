import hashlib
import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from widemargin.formats.model_file.container import read_container, write_container


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.wm"
    write_container(path, {"note": "é"}, {"a.npy": np.arange(6.0).reshape(2, 3).T})
    return path


def forge(path, array, compression=zipfile.ZIP_STORED):
    """A file with a true checksum, as a faulty writer would make it."""
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.comment = bytes(64)
        archive.writestr("widemargin.json", '{"version": 1}')
        archive.writestr("a.npy", array)
    body = path.read_bytes()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


def npy(dtype, shape, data=b""):
    stream = io.BytesIO()
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + data


def test_round_trip(path):
    document, arrays = read_container(path)
    assert document == {"version": 2, "note": "é"}
    assert arrays["a.npy"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_numpy_alone_can_open_it(path):
    with np.load(path, allow_pickle=False) as archive:
        assert archive["a"].shape == (3, 2)
        assert json.loads(archive["widemargin.json"])["version"] == 2


def test_every_truncation_is_noticed(path):
    content = path.read_bytes()
    for size in range(1, len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="cut short"):
            read_container(path)


def test_every_changed_byte_is_noticed(path):
    content = path.read_bytes()
    for place, byte in enumerate(content):
        path.write_bytes(content[:place] + bytes([byte ^ 1]) + content[place + 1 :])
        with pytest.raises(ValueError, match=r"damaged|not a widemargin model"):
            read_container(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (pickle.dumps([1]), "pickle"),
        (b"svm_type c_svc\nkernel_type rbf\n", "LIBSVM model"),
        (b"a,b\n1,2\n", "not a widemargin model file"),
    ],
)
def test_foreign_files_are_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_container(path)


def test_another_zip_is_foreign(tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones(3))
    with pytest.raises(ValueError, match="not a widemargin model file"):
        read_container(tmp_path / "other.npz")


def test_a_newer_version_asks_for_an_upgrade(path):
    write_container(path, {"version": 3}, {})
    with pytest.raises(ValueError, match=r"version 3 .* Upgrade"):
        read_container(path)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (npy("<f8", (10**15,), bytes(8)), "claims the shape"),
        (npy("|O", (1,), pickle.dumps([1])), "plain values"),
        (npy("<U0", (10**15,)), "plain values"),
        (b"not an array", "magic"),
    ],
    ids=["huge", "objects", "no width", "text"],
)
def test_arrays_are_checked_before_they_are_made(path, array, message):
    forge(path, array)
    with pytest.raises(ValueError, match=message):
        read_container(path)


def test_nothing_is_decompressed(path):
    forge(path, npy("<f8", (1000,), bytes(8000)), zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        read_container(path)
