"""Runs exported graphs as a service would: by the types that their inputs declare."""

import numpy as np
import onnx
import onnxruntime

import widemargin as wm

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}


class Served:
    def __init__(self, model, folder, **options):
        self.report = wm.export(model, folder / "model.onnx", **options)
        onnx.checker.check_model(self.report.path, full_check=True)
        self.session = onnxruntime.InferenceSession(self.report.path)
        self.types = {each.name: _TYPES[each.type] for each in self.session.get_inputs()}
        self.metadata = self.session.get_modelmeta().custom_metadata_map

    def __call__(self, rows):
        """The outputs for a matrix, or for a frame's columns. Each has its declared shape."""
        if list(self.types) == ["X"]:
            feed = {"X": np.asarray(rows, self.types["X"])}
        else:
            feed = {name: rows[[name]].to_numpy(dtype) for name, dtype in self.types.items()}
        found = self.session.run(None, feed)
        declared = [(len(rows), *each.shape[1:]) for each in self.session.get_outputs()]
        assert [each.shape for each in found] == declared
        return found


def assert_near(found, wanted, share=1e-9):
    """Within this share of the range."""
    assert found.shape == wanted.shape
    assert np.abs(found - wanted).max() <= share * np.ptp(wanted)
