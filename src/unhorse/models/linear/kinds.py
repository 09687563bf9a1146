"""The linear models that `train` takes by name. Both are stored under the name nbsvm."""

from unhorse.models.kinds import ModelKind
from unhorse.models.linear.model import Linear
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION

NBSVM = ModelKind(restore=Linear.restore, tasks=(CLASSIFICATION, MULTI_LABEL))
RIDGE = ModelKind(restore=Linear.restore, tasks=(REGRESSION,))
