"""From typed columns to features, with a file for each transform.

To add a transform:

1. Subclass `Transform` in a new file. It is a frozen dataclass, whose fields are keys of the model
   file.
2. List it in `AnyTransform` (features.py). If only some models want it, add a field to `Recipe`.
3. Learn it in `learn_columns` (learning.py). A column may have several transforms in a row.
4. Restate it in formats/onnx/transforms, and list that in `_RULES` (columns.py there). If it comes
   first in its column, formats/onnx/samples.py must also make up cells for it.

`learnt` turns a learnt kernel into ordinary transforms, so nothing downstream knows that it was
learnt. Its `WarpTransform` is the one that reads its column's earlier features, and not the cells.
A pipeline's scalers are `ModelParts.scalers`, which whoever takes a caller's rows must apply.
"""
