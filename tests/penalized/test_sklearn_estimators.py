import pickle

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from penalized_support import sample
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import inferreg as ir
from inferreg.sklearn import ElasticNetCV, GaussianMLE, LassoCV, RidgeCV


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [GaussianMLE, RidgeCV, LassoCV, ElasticNetCV])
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
