"""The file that `save` writes and `load` reads.

`container` describes the archive. This is version 2 of what it holds.

widemargin.json has these keys:

- `version`: `2`
- `model.kind`: `svc`, `nu-svc`, `svr`, `nu-svr`, `one-class-svm`, `nystroem-svc`, `nystroem-svr`,
  `kernel-ridge`, `kernel-ridge-classifier`, `kernel-logistic-regression`, `linear-regression`,
  `ridge`, `ridge-classifier`, `lasso`, `elastic-net`, `lasso-cv`, `elastic-net-cv`, `ridge-cv`,
  `logistic-regression-cv`, `logistic-regression`, `linear-svc`, `linear-svr`, `tuned-svc`,
  `tuned-svr`, `compressed-svc`, `compressed-kernel-classifier`, `compressed-svr`,
  `compressed-one-class-svm`, `pipeline`, `table`, `row-detector`, `series-detector` or
  `forecaster`. The kind decides the other keys of `model`.
- `model.parameters`: The estimator's parameters. One that is absent takes its default. Given
  `landmarks` are kept as their number, and a splitter or a scoring function as words.
- `model.fitted`: Its fields. `kinds` lists those of each estimator, and the attribute that each
  holds.

The `dual_coefficients` of the exact SVMs are laid out as in scikit-learn. Those of the Nystroem and
compressed kinds have a row for each function, and those of kernel ridge a row for each vector.

A tuned kind's `results` and `screening` lack their `param_` columns. A compressed kind's
`compression` is a map of the report's fields but `speedup` and `agreement`, and its parameter
`estimator` is a map of the original's `kind` and `parameters`, or null.

A `pipeline` has only `fitted`: `names`, of its steps; `estimator`, a model; and `scalers`. Each
scaler is null for `"passthrough"`, or a map of `type`, its class's name; `parameters`, those that
differ from the defaults; `fitted`, its attributes by scikit-learn's names; and `output`, its
setting of `set_output`.

The kinds that read tables have only `fitted`:

- `table`: `estimator`, a model; `schema`, each column's name and kind, and any `images`' width,
  height and mode; `features`, each column's transforms; `head`; `summary`; `held_out`;
  `background`, rows of features to explain against, or null; `background_is_made_up`, which is
  false if those are real rows
- `row-detector`: `estimator`, `schema`, `features` and `threshold`; `checks`, which are limits on
  sums of features, and the `penalty` for failing one; each column's `usual` values; and the
  optional `background` and `background_is_made_up`
- `series-detector`: `schema`, `time`, `series`, `columns` and `threshold`; `scales`, which has each
  series' name, centre, spread and usual range and says which readings are running totals, or is
  null where the windows are centred, as in version 1; `others`, the checks on other columns;
  `windows`, which for each length has its scaling and the map from scores to rarities;
  `estimator_0`, `estimator_1` and so on, one for each length

A `forecaster` has `estimator`, an `svr`; `layout`, with the `schema`, the columns of the target,
time and series, and the calendar; `blend`, the weights of the base forecasts and the scaling of
features; `learnt`, with the shared seasons, the known columns' curves and the spread of errors; and
`record`, its errors in the backtest. It holds no series, nor their names, but its support vectors
are scaled stretches of them.

A `table`'s `head` is a map of what cross-validation adds to its estimator. It may have `sigmoids`,
a slope and an offset for each score; `errors`, as in `tuned-svr`; `by_vote`, if the scores decide
the class and not the probabilities; the `costs` of each prediction, by actual class; the `link` of
a transformed target, or of a floor; the `scales` of errors by prediction; `never_negative`; and the
`bends` that turn least-squares scores into probabilities.

Its `held_out` is null, or has what its report needs: the held-out rows' `truth`, `predicted` and
`chances`, sorted and blurred; where the `worst` five are; the `weak_spots`, which are groups of
rows that it gets wrong more than others; and a regressor's `errors`, which are the baseline's mean
error and its own median and 90th percentile.

Null, booleans, numbers and strings stand for themselves, and a list is a tuple. Any other value is
an object with a `type`:

- `array`: `member`, the name of its `.npy` file
- `csr_matrix`, `csr_array`: `shape`, and the arrays `data`, `indices` and `indptr`
- `objects`: `items`: an array of Python objects, such as labels
- `list`: `items`
- `model`: Those of `model` above. Only a whole field can be a model.
- `map`: `items`: pairs of key and value
- `float`: `value`: `"inf"`, `"-inf"` or `"nan"`
- `kernel`: `terms`, which are added up, and of which a precomputed kernel has none. Each is a map
  of `name`, `gamma`, `coef0`, `degree`, `weight`, `scales`, which is null or has a factor for each
  feature, and `codes`, which is null or marks those that hold category codes. Such a feature counts
  as a difference of 1 wherever two rows differ in it.
- `certificate`: `converged`, `primal`, `dual`, `gap`, `violation`, `iterations`, `reason` and
  `parts`

The format grows by new kinds, new types and new optional fields, which leave existing files valid.
A reader ignores fitted fields that it does not know, and refuses a kind, type or parameter that it
does not know. `version` rises if a key changes its meaning, or if a reader that ignored a new field
would predict wrongly.

Version 1

Release 0.1.0 wrote version 1, and reads no other. Loading such a file and saving it again gives
version 2.

What each became in version 2:

- `model.kernel`, with `name`, `gamma`, `coef0` and `degree`: The fitted field `kernel`
- A table's `sigmoids`, `errors` and `by_vote`: Entries of `head`
- A table's `evidence`, with the held-out rows' own figures: `held_out`. The figures are blurred on
  loading.
- `source`, which `save` always wrote as nulls: Absent, and ignored on loading
"""
