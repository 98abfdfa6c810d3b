"""Train in two stages: first all but the backbone, then everything."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper

from mmvisreason.engine.precision import fill_momenta
from mmvisreason.errors import InputError
from mmvisreason.registry import HOOKS


@HOOKS.register_module()
class StagesHook(Hook):
    """Freeze the backbone with its norms' statistics, and later start a fresh optimiser on all.

    The stage follows from the epoch alone, so a run resumes in either. Rates are left to
    ``param_scheduler``. What the backbone's own arguments freeze stays frozen. A backbone with
    random weights is never frozen.

    Args:
        frozen_epochs: The length of the first stage.
    """

    def __init__(self, frozen_epochs: int) -> None:
        if type(frozen_epochs) is not int or frozen_epochs < 0:
            raise InputError(f"StagesHook: {frozen_epochs=} must be a whole number, 0 or more.")
        self.frozen_epochs = frozen_epochs

    def before_train(self, runner: Any) -> None:
        model = runner.model
        self._epochs = 0 if getattr(runner, "from_scratch", False) else self.frozen_epochs
        if self._epochs and not getattr(model, "find_unused_parameters", True):
            raise InputError("StagesHook on several ranks needs `find_unused_parameters = True`.")
        if 0 < runner.max_epochs <= self._epochs:
            runner.logger.warning(
                f"The backbone never trains: StagesHook freezes it for {self.frozen_epochs} "
                f"epochs, and the run has {runner.max_epochs}."
            )
        network = model.module if is_model_wrapper(model) else model
        self._backbone, self._frozen = network.backbone, None
        self._trainable = [p for p in self._backbone.parameters() if p.requires_grad]

    def before_train_iter(self, runner: Any, **_: Any) -> None:
        """Put the mode right before each pass, since loops call ``train()`` whenever they like."""
        if self._frozen and self._backbone.training:
            self._backbone.eval()

    before_repeated_iter = before_train_iter

    def before_train_epoch(self, runner: Any) -> None:
        frozen, optimizer = runner.epoch < self._epochs, runner.optim_wrapper.optimizer
        if frozen != self._frozen:
            self._frozen = frozen
            for parameter in self._trainable:
                parameter.requires_grad_(not frozen)
            stage = "1: the backbone is frozen" if frozen else "2: the backbone trains too"
            runner.logger.info(f"Stage {stage}.")
        if runner.iter == self.frozen_epochs * len(runner.train_dataloader):
            optimizer.state.clear()
            optimizer.zero_grad()  # Any that the first stage was still accumulating.
        fill_momenta(optimizer)
