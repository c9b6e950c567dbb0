"""The pictures of `widemargin.plot`, which reports draw too.

A plot turns any model and rows into `PlotData`, and draws through a `View`: a line or a plane in
the space of features. Users' text goes through `canvas`, which turns Matplotlib's mathematics off.
"""
