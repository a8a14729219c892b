from .loop import Task as Task
from .loop import fit as fit
from .settings import LoopSettings as LoopSettings
from .settings import make_settings as make_settings
from .settings import setting as setting
from .trained import TrainedBackbone as TrainedBackbone
from .trainer import Job as Job
from .trainer import Trainer as Trainer
