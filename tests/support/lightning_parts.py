"""What a test needs to run Lightning many times in its own process."""

import pickle

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import CheckpointIO


class Model(lightning.LightningModule):
    """Each checkpoint has the batches of all runs that led to it."""

    def __init__(self, stop_at=None, fail_at=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.trained, self.validated, self.stop_at, self.fail_at = [], [], stop_at, fail_at

    def training_step(self, batch, _):
        if len(self.trained) == self.fail_at:
            raise InterruptedError
        parts = batch if isinstance(batch, list) else [batch]
        self.trained.append([n for part in parts for n in part["id"].tolist()])
        self.trainer.should_stop = len(self.trained) == self.stop_at
        return self.weight.sum()

    def validation_step(self, batch, _):
        self.validated.append(batch["id"].tolist())

    def on_save_checkpoint(self, checkpoint):
        checkpoint["trained"] = self.trained

    def on_load_checkpoint(self, checkpoint):
        self.trained = checkpoint["trained"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


class Data(lightning.LightningDataModule):
    def __init__(self, train, valid):
        super().__init__()
        self.train, self.valid = train, valid

    def train_dataloader(self):
        return self.train()

    def val_dataloader(self):
        return self.valid()


class EveryCheckpoint(ModelCheckpoint):
    """Saves in each hook in which a `ModelCheckpoint` can, and at the end of the run."""

    def save(self, trainer, moment):
        trainer.save_checkpoint(f"{moment} {len(trainer.lightning_module.trained)}")

    def on_train_batch_end(self, trainer, *_):
        self.save(trainer, "step")

    def on_validation_end(self, trainer, _):
        if not trainer.sanity_checking:
            self.save(trainer, "validation")

    def on_train_epoch_end(self, trainer, _):
        self.save(trainer, "epoch")

    def on_train_end(self, trainer, _):
        self.save(trainer, "end")

    def on_exception(self, trainer, *_):
        self.save(trainer, "exception")


class InMemory(CheckpointIO):
    def __init__(self, loaded):
        self.loaded, self.saved = loaded, {}

    def save_checkpoint(self, checkpoint, path, storage_options=None):
        self.saved[path] = pickle.dumps(checkpoint)

    def load_checkpoint(self, *_, **__):
        return pickle.loads(self.loaded)

    def remove_checkpoint(self, path):
        del self.saved[path]
