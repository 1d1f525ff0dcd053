from .learner import Learner as Learner
from .registry import check_training as check_training
from .registry import learner_names as learner_names
from .settings import Training as Training
from .training import Trained as Trained
from .training import train as train
