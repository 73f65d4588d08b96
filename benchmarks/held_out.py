"""Test error of the default lasso beside its peers', over random splits of two public data sets.

    python benchmarks/held_out.py [SPLITS]

Each split tests on a fifth of the rows, and every tool gets the same ten folds of the rest. Reads
data/meats_fat.csv and data/ames.csv from the folder in INFERREG_REFERENCE_DATA. Prints a Markdown
table.
"""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import inferreg as ir

FOLDS, MIN_COUNT = 10, 10


def rmse(prediction, y):
    return float(np.sqrt(np.mean((np.asarray(prediction) - y.to_numpy()) ** 2)))


def scikit_learn(x, y, fold):
    numbers = make_column_selector(dtype_include="number")
    labels = OneHotEncoder(
        handle_unknown="infrequent_if_exist", min_frequency=MIN_COUNT, sparse_output=False
    )
    imputer = SimpleImputer(strategy="median", add_indicator=True)
    columns, used = make_column_transformer((imputer, numbers), remainder=labels), fold > 0
    pipeline = make_pipeline(columns, StandardScaler(), LassoCV(cv=PredefinedSplit(fold[used])))
    return rmse(pipeline.fit(x[used], y[used]).predict(x[~used]), y[~used])


def ours(model, x, y, fold, **options):
    used = fold > 0
    fit = model(X=x[used], y=y[used], folds=fold[used], **options)
    return rmse(fit.predict(x[~used], unseen="average"), y[~used])


def meats(data, fold):
    x, y = data.drop(columns="fat"), data["fat"]
    table = pd.concat([y, pd.Series(fold, name="fold"), x], axis=1).to_csv(index=False)
    script = Path(__file__).with_suffix(".R")
    done = subprocess.run(
        ["Rscript", script], input=table, text=True, capture_output=True, check=True
    )
    least, one_se = map(float, done.stdout.split())
    return {
        "inferreg lasso": ours(ir.lasso, x, y, fold),
        "glmnet, `lambda.min`": least,
        "glmnet, `lambda.1se`": one_se,
        "scikit-learn": scikit_learn(x, y, fold),
    }


def ames(data, fold):
    x, y = data.drop(columns=["Order", "PID", "SalePrice"]), np.log(data["SalePrice"])
    options = {"missing": "indicator", "min_count": MIN_COUNT}
    return {
        "inferreg lasso": ours(ir.lasso, x, y, fold, **options),
        "inferreg group lasso": ours(ir.group_lasso, x, y, fold, **options),
        "scikit-learn": scikit_learn(x, y, fold),
    }


def split(n, seed):
    """Each row's fold; 0 for the test set."""
    order = np.random.default_rng(seed).permutation(n)
    return np.where(order < n // 5, 0, 1 + order % FOLDS)


def main():
    warnings.simplefilter("ignore")
    splits = int(sys.argv[1]) if sys.argv[1:] else 20
    print("| data | tool | mean RMSE | range | over our lasso's | splits in which ours is lower |")
    print("|---|---|--:|--:|--:|--:|")
    for name, score in (("meats_fat", meats), ("ames", ames)):
        data = pd.read_csv(Path(os.environ["INFERREG_REFERENCE_DATA"], "data", f"{name}.csv"))
        errors = pd.DataFrame(score(data, split(len(data), seed)) for seed in range(splits))
        own = errors["inferreg lasso"]
        for tool, theirs in errors.items():
            spread = f"{theirs.mean():.4g} | {theirs.min():.3g} to {theirs.max():.3g}"
            beside = f"{theirs.mean() / own.mean():.3f} | {np.sum(own < theirs)} of {splits}"
            print(f"| {name} | {tool} | {spread} | {'|' if theirs.equals(own) else beside} |")


if __name__ == "__main__":
    main()
