"""`fit`, and the model that it returns."""
