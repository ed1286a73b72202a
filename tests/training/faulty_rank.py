"""`python -m training.run`, with the fault named in FAULT planted in this process."""

import math
import os
import signal
import sys
import time

from disco_core.errors import DiscoError
from training.common.cli import plain_errors
from training.output import checkpoint
from training.run import main
from training.trainer.loop import Trainer

FAULT = os.environ["FAULT"]
train_epoch, save_lora = Trainer.train_epoch, checkpoint.save_lora


def faulty_epoch(trainer, epoch):
    if epoch == 1 and FAULT == "nan":
        trainer.learner.gradient[0] = math.nan
    if epoch == 2 and FAULT == "error":
        raise DiscoError("the planted fault")
    if epoch == 2 and FAULT == "hang":
        time.sleep(600)
    return train_epoch(trainer, epoch)


def faulty_save(lora, target):
    if FAULT == "killed-saving" and "epoch-00002" in str(target):
        os.kill(os.getpid(), signal.SIGKILL)
    save_lora(lora, target)


Trainer.train_epoch, checkpoint.save_lora = faulty_epoch, faulty_save
with plain_errors():
    main(sys.argv[1:])
