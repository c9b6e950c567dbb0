"""The kernel engine: one dual problem for every SVM, and its certificate."""
