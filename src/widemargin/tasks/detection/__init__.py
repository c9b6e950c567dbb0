"""Outliers among rows, and in a series.

A row's score is 0 on a one-class SVM's boundary and 1 far from every row. A training row is scored
without its own term, so that the share which is flagged is also the false-alarm rate on new rows.

In a series, each length of window has its own SVM, which gives level and shape equal weight. Every
row of a window but the newest is the median of itself and its neighbours, so a spike is flagged
once. A row's score is the rarity of the rarest window that ends with it.
"""
