"""Shapley values of one function of a model, from matrices alone.

A linear function has a closed form. A product kernel takes every coalition if there are few
players, and otherwise one integral by quadrature, which is the idea of QuadraSHAP. A polynomial
takes power sums. Any other function is sampled. A player that is the same in a row and a
background row drops out of their game, so blank pixels and absent words cost little.

No formula reaches through the link of a transformed target. There every coalition is valued
(`linked`) or, if that is too slow, the link's curvature is sampled (`walks`).
"""
