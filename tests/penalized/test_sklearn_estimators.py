import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalized_support import sample
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import inferreg as ir
from inferreg.sklearn import ElasticNetCV, GaussianMLE, GroupLassoCV, LassoCV, RidgeCV


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [GaussianMLE, RidgeCV, LassoCV, ElasticNetCV, GroupLassoCV])
def test_estimators_pass_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator())
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    ("estimator", "model"),
    [(RidgeCV, ir.ridge), (LassoCV, ir.lasso), (ElasticNetCV, ir.elastic_net)],
)
def test_an_estimator_is_the_fit_of_the_same_name(estimator, model):
    x, y = sample()
    x = pd.DataFrame(x, columns=list("abcdef"))
    fitted = pickle.loads(pickle.dumps(estimator(rule="1se", seed=2).fit(x, y)))
    expected = model(X=x, y=y, rule="1se", seed=2)
    assert fitted.lam_ == pytest.approx(expected.lam)
    assert_allclose(fitted.predict(x), expected.predict(x))
    assert fitted.fit_.coef.index.equals(expected.coef.index)


def test_estimators_work_in_a_pipeline_and_a_search():
    x, y = sample(p=3)
    ours, theirs = (
        make_pipeline(PolynomialFeatures(2), last).fit(x, y)
        for last in (GaussianMLE(), LinearRegression())
    )
    assert_allclose(ours.predict(x), theirs.predict(x))
    pipeline = make_pipeline(PolynomialFeatures(2), LassoCV())
    search = GridSearchCV(pipeline, {"lassocv__lam": [100, 0.05]}, cv=3).fit(x, y)
    assert search.best_params_ == {"lassocv__lam": 0.05}


@pytest.mark.parametrize(
    "splitter", [KFold(3, shuffle=True, random_state=0), GroupKFold(4), TimeSeriesSplit(3)]
)
def test_a_splitter_gives_its_own_folds(splitter):
    (x, y), groups = sample(), np.arange(60) // 5 if isinstance(splitter, GroupKFold) else None
    scoring = {"cv": splitter, "groups": groups, "scoring": "neg_mean_squared_error"}
    expected = [-cross_val_score(LassoCV(lam=lam), x, y, **scoring).mean() for lam in (0.5, 0.1)]
    for name in ("folds", "cv"):
        fitted = LassoCV(lambdas=[0.5, 0.1], **{name: splitter}).fit(x, y, groups=groups)
        assert_allclose(fitted.fit_.cv["mse"], expected)


def test_weights_and_groups_are_those_of_the_fit():
    (x, y), w, groups = sample(), np.linspace(1, 3, 60), np.arange(60) // 5
    fitted = GroupLassoCV(groups=list("aabbbc")).fit(x, y, sample_weight=w, groups=groups)
    expected = ir.group_lasso(X=x, y=y, groups=list("aabbbc"), weights=w, cluster=groups)
    assert_allclose(fitted.coef_, expected.coef[1:])


def test_a_sparse_encoding_goes_straight_in():
    data = ir.datasets.penguins().dropna()
    x, y = data[["species", "island", "flipper_length_mm", "bill_depth_mm"]], data["body_mass_g"]
    ours, dense = (
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), list(x)[:3]), remainder="passthrough", sparse_threshold=share
            ),
            LassoCV(),
        ).fit(x, y)
        for share in (1, 0)
    )
    assert hasattr(ours[0].transform(x), "nnz")
    assert_allclose(ours.predict(x), dense.predict(x))


def test_what_an_estimator_cannot_take_is_named():
    with pytest.raises(ir.InferregError, match="test each row once"):
        LassoCV(folds=ShuffleSplit(random_state=0)).fit(*sample())
    with pytest.raises(ir.InferregError, match="Use seed="):
        LassoCV(random_state=0)
    with pytest.warns(ir.InferregWarning, match="one exact fit among many"):
        assert GaussianMLE().fit(*sample(n=5)).fit_ is None


def test_splits_may_be_plain_lists_and_the_elastic_net_gives_its_mix():
    (x, y), splitter = sample(), KFold(3)
    lists = [[train.tolist(), test.tolist()] for train, test in splitter.split(x)]
    given, expected = (
        ElasticNetCV(cv=cv, l1_ratio=[0.2, 0.9]).fit(x, y) for cv in (lists, splitter)
    )
    assert_allclose(given.coef_, expected.coef_)
    fixed = ElasticNetCV(lam=given.lam_, l1_ratio=given.l1_ratio_).fit(x, y)
    assert_allclose(fixed.coef_, given.coef_, atol=1e-7)
