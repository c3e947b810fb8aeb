"""Online predictors for ratings, matches and cuts that scale to real files and need no tuning."""

from jaxftrl.estimators.base import Estimator, Predictions
from jaxftrl.estimators.cut import Cut
from jaxftrl.estimators.loading import load
from jaxftrl.estimators.matches import Matches
from jaxftrl.estimators.ratings import Ratings
from jaxftrl.estimators.rounding import Partition

__all__ = ["Cut", "Estimator", "Matches", "Partition", "Predictions", "Ratings", "load"]
