"""A pytest plugin that puts our estimators in the place of scikit-learn's, for its own tests.

Run them with: PYTHONPATH=tests pytest -p swapping --pyargs sklearn.svm.tests.test_svm
"""

import pytest
import sklearn.svm

import widemargin as wm

SWAPPED = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]

_NEGATIVE = "difference: negative weights"
# Tests that must fail, and why. Each difference is listed in docs/from-scikit-learn.md.
EXCUSED = {
    "test_tweak_params": "private: _dual_coef_",
    "test_gamma_scale": "private: _gamma",
    "test_svc_raises_error_internal_representation": "private: _n_support",
    "test_negative_sample_weights_mask_all_samples": "wording",
    "test_svc_nonfinite_params": "wording",
    "test_libsvm_convergence_warnings": "wording",
    "test_timeout": "wording",
    "test_negative_weights_svc_leave_just_one_label": _NEGATIVE,
    "test_negative_weights_svc_leave_two_labels[partial-mask-label-1-SVC]": _NEGATIVE,
    "test_negative_weights_svc_leave_two_labels[partial-mask-label-1-NuSVC]": _NEGATIVE,
    "test_negative_weight_equal_coeffs[partial-mask-label-1-SVC]": _NEGATIVE,
    "test_negative_weight_equal_coeffs[partial-mask-label-1-NuSVC]": _NEGATIVE,
    "test_negative_weight_equal_coeffs[partial-mask-label-1-NuSVR]": _NEGATIVE,
    "test_bad_input": "difference: sparse input",
    "test_sparse_precomputed": "difference: a sparse precomputed kernel",
    "test_svr_errors": "difference: a kernel function",
    "test_custom_kernel_not_array_input[SVC]": "difference: a kernel function",
    "test_custom_kernel_not_array_input[SVR]": "rounding: it wants two fits equal to the bit",
    "test_n_iter_libsvm[4-NuSVC-ndarray]": "difference: a NuSVC whose margin is zero",
    "test_linearsvc_parameters[True-l1-hinge]": "wording",
    "test_linearsvc_parameters[False-l1-hinge]": "wording",
    "test_linear_svm_convergence_warnings": "wording",
    "test_linearsvc_parameters[True-l1-squared_hinge]": "difference: dual",
    "test_linearsvc_parameters[False-l2-hinge]": "difference: dual",
    "test_dense_liblinear_intercept_handling": "difference: a linear model's intercept",
    "test_sparse_liblinear_intercept_handling": "difference: a linear model's intercept",
    "test_probability_raises_futurewarning": "difference: probability",
    "test_svc_nusvc_probA_probB_deprecated": "difference: probability",
}
# The same for scikit-learn 1.6, the oldest that we allow. Later ones ask less in these tests.
if sklearn.__version__.startswith("1.6."):
    EXCUSED["test_svc_clone_with_callable_kernel"] = "difference: probability"
    EXCUSED["test_unsorted_indices"] = "rounding: it wants 0 where coef_ has 1e-17"


def pytest_configure():
    for name in SWAPPED:
        setattr(sklearn.svm, name, getattr(wm, name))


def pytest_collection_modifyitems(items):
    for item in items:
        name = item.name.replace("[42-", "[")  # some releases put a seed first
        if reason := EXCUSED.get(name) or EXCUSED.get(item.originalname):
            is_sure = not reason.startswith("rounding")  # which differs between processors
            item.add_marker(pytest.mark.xfail(reason=reason, strict=is_sure))
