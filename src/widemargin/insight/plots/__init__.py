"""The pictures of `widemargin.plot`, which reports draw too."""
