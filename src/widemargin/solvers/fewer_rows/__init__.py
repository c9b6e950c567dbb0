"""A few weighted rows whose loss stands for that of many, so that `partial_fit` can go on."""
