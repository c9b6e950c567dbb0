"""Forecasts of a series.

1. The known columns' effect and the seasons that the series share are taken out. A value or two
   that lie far from their neighbours, and in no other cycle, are glitches and are replaced.
2. Each season is a discounted mean of its cycles, with every harmonic shrunk by the share that
   noise would explain. That is done on the values and their logarithms, with two memories.
3. The rest is forecast by a level with drift, a damped trend, and an autoregression.
4. Those twelve are averaged. One gets less weight only as far as the backtest shows it is worse.
5. An SVR corrects the average, from the latest values, the seasons, known columns and the step.

An intermittent series gets no replaced glitches, logarithms or SVR, since each would pull it
towards zero, and it is compared with the naive forecasts by squared errors.
"""
