"""The losses of linear models. They see the scores f (rows x outputs), and never X."""
