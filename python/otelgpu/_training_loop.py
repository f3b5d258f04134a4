"""Decides where one thread's training steps begin and end, and which part each moment belongs to.

`_training` reports the parts that are calls: fetching data, the backward pass, and an optimizer's update. The time
between two calls is a gap. A gap was a forward pass if autograd recorded operations in it. That is known only at its
end, so the loop expects of a gap what it saw at the same place in the step before.
"""

from __future__ import annotations

import sys
from collections.abc import Collection
from time import monotonic_ns
from typing import Any

from ._training_trace import StepTrace

torch: Any = sys.modules["torch"]

# The parts, in the order of struct otelgpu_hook_training_step.
DATA = 0
FORWARD = 1
BACKWARD = 2
OPTIMIZER = 3
GRAPH = 4
_NAMES = b"data", b"forward", b"backward", b"optimizer", b"graph"
# A gap follows a part, or one of these.
_CLOSURE = 5
_EVALUATION = 6
_NO_BATCH = 7

# The most gaps and the most misleading signs of evaluation that a loop remembers.
_MAX_REMEMBERED = 8192
# The most fetches that may turn out to be the start of a step.
_MAX_EARLY_FETCHES = 256

# A gap's place in a step: what it follows, and the number of batches, backward passes and updates before it. Batches
# count only after a fetch, since their number varies over an epoch in a loop that fetches ahead.
_Place = tuple[int, int, int, int]
_AFTER_EVALUATION = _EVALUATION, 0, 0, 0

# Returns the number of operations that autograd has recorded on the calling thread.
_recorded = torch._C._autograd._get_sequence_nr

# A weak reference to each of the program's optimizers, by its id.
optimizers: dict[int, object] = {}


class _Step:
    """What has happened in the present step."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.times = [0] * len(_NAMES)
        self.batches = 0
        self.passes = 0
        # The ids of the optimizers that have updated.
        self.updated: set[int] = set()
        # Whether the last of its optimizers has updated.
        self.is_complete = False
        self.skipped = False
        self.is_annotated = False


class Loop:
    """One thread's training loop."""

    def __init__(self) -> None:
        self.trace = StepTrace()
        # The part that the thread is in, or None in a gap.
        self.part: int | None = None
        self._step: _Step | None = None
        self._steps = 0
        # When the present part or gap began.
        self._since = 0
        # Whether the last step lay inside spans or ranges of the program's. The next then gets no trace from us.
        self._was_annotated = False
        # The id of the optimizer whose update completes a step, or zero.
        self._last_optimizer = 0
        # The start, the end and the success of each fetch of the present epoch, while the thread is in no step.
        self._early_fetches: list[tuple[int, int, bool]] = []
        # The ids of the data set that was fetched from last, and of the last one that a step has used.
        self._data = 0
        self._training_data = 0

        # Whether the gap at each place was a forward pass the last time.
        self._forward_at: dict[_Place, bool] = {}
        self._place: _Place | None = None
        self._recorded_before = 0
        self._expects_forward = False

        # The ids of the module and the data set that are taken for signs of an evaluation, or zero.
        self._evaluated_module = 0
        self._evaluated_data = 0
        self._misleading: set[int] = set()
        self._last_evaluated_after = -2

    def __del__(self) -> None:
        """Ends the last step of a thread that ends."""
        self.stop()

    def begin_fetch(self, data_set: int, begins_epoch: bool) -> None:
        """Takes the start of a wait for a loader of the data set with this id."""
        if begins_epoch or data_set != self._data or len(self._early_fetches) == _MAX_EARLY_FETCHES:
            self._early_fetches.clear()
        self._data = data_set
        self._evaluated_data = 0
        if not torch.is_grad_enabled() and self._begin_evaluation(data_set):
            self._evaluated_data = data_set
        step = self._step
        # Only a backward pass or an update shows that a thread trains at all, or does so in spite of these signs.
        if step or (self._steps and not self._evaluated_module and not self._evaluated_data):
            self._begin_part(DATA, ends_step=bool(step and step.is_complete))
        else:
            self.part = DATA
            self._since = monotonic_ns()
            self.trace.enclose(self._since)

    def end_fetch(self, got_batch: bool) -> None:
        start = self._since
        self._end_part()
        step = self._step
        if step:
            step.batches += got_batch
            place = DATA if got_batch else _NO_BATCH, step.batches, step.passes, len(step.updated)
            self._begin_gap(place, got_batch and step.batches <= step.passes + 1)
        else:
            self._early_fetches.append((start, self._since, got_batch))
            self._begin_gap(None, False)

    def begin_backward(self) -> None:
        step = self._step
        # Another optimizer may still take its turn, as a generator does after several updates of its critic.
        ends_step = bool(step and step.is_complete and optimizers.keys() <= step.updated)
        self._begin_part(BACKWARD, ends_step)
        self._training_data = self._data

    def end_backward(self, updated: Collection[int]) -> None:
        """Takes the end of a backward pass, in which the optimizers with these ids have updated."""
        if self._step:
            self._step.passes += 1
        if updated:
            self.end_update(max(updated), updated, skipped=False)
            return
        self._end_part()
        self._begin_gap(self._place_after(BACKWARD), False)

    def begin_update(self, part: int, optimizer: int) -> None:
        """Takes the start of an optimizer's update, or of the replay of one."""
        step = self._step
        repeats = bool(step and optimizer in step.updated)
        if repeats:
            # The step has waited for an optimizer that is unused, or is not used in each step.
            self._last_optimizer = optimizer
        self._begin_part(part, ends_step=repeats)

    def end_update(self, optimizer: int, updated: Collection[int], skipped: bool) -> None:
        """Takes the end of an update. The ids in updated are those of the optimizer and of any that it wraps."""
        is_replay = self.part == GRAPH
        self._end_part()
        step = self._step
        if not step:
            return
        step.updated.update(updated)
        step.skipped = step.skipped or skipped
        if self._last_optimizer in optimizers:
            step.is_complete = self._last_optimizer in step.updated
        elif optimizers.keys() <= step.updated:
            step.is_complete = True
            self._last_optimizer = optimizer

        place = self._place_after(OPTIMIZER)
        is_likely = step.passes > 0 and not (step.is_complete and step.batches)
        # Otherwise what follows, such as logging, is the end of this step, which lasts until the next part begins.
        if step.is_complete and (self._forward_at.get(place, is_likely) or (is_replay and not step.batches)):
            self._forward_at.setdefault(_AFTER_EVALUATION, step.passes > 0 and not step.batches)
            self._end_step(step, self._since)
            self._begin_step(self._since)
        self._begin_gap(place, is_likely)

    def fail_part(self) -> None:
        """Takes the end of an update that has raised."""
        self._end_part()
        self._begin_gap(None, False)

    def begin_closure(self) -> None:
        """Interrupts an update, for the function that computes its loss."""
        self._end_part()
        self._begin_gap((_CLOSURE, 0, 0, 0), True)

    def end_closure(self) -> None:
        self._begin_part(OPTIMIZER, ends_step=False)

    def set_mode(self, module: int, is_training: bool) -> None:
        """Takes a call of `train` or `eval` of the module with this id."""
        if not is_training:
            if self._begin_evaluation(module):
                self._early_fetches.clear()
                self._evaluated_module = self._evaluated_module or module
            return
        if self._evaluated_data or (self._steps and self._data != self._training_data):
            self._early_fetches.clear()
        self._evaluated_module = 0
        self._evaluated_data = 0
        if self._step or not self._steps:
            return
        # Some loops fetch their batches first. One without a loader has no other sign that its next step begins.
        if self._has_early_batch() or self._forward_at.get(_AFTER_EVALUATION):
            self._since = monotonic_ns()
            self._begin_first_step(self._since)
            self._begin_gap(_AFTER_EVALUATION, True)

    def stop(self) -> None:
        """Ends the present step, because something other than training follows."""
        step = self._step
        if not step:
            return
        now = monotonic_ns()
        if self._expects_forward and _recorded() == self._recorded_before:
            self.trace.withdraw_part(now)
        self._expects_forward = False
        self._place = None
        if step.is_complete or (step.updated and self._last_optimizer not in optimizers):
            self._end_step(step, self._since)
        else:
            self.trace.withdraw_step(now)
            self._step = None

    def _begin_evaluation(self, sign: int) -> bool:
        """Stops for a sign of evaluation, unless that is a part of each step. Reports whether it has stopped."""
        step = self._step
        if sign in self._misleading or (step and step.updated and not step.is_complete):
            return False
        if step:
            recurs = self._steps == self._last_evaluated_after + 1
            self._last_evaluated_after = self._steps
            if recurs and step.batches and not step.is_complete:
                self._distrust(sign)
                return False
            if recurs and self._place and not step.batches:
                self._forward_at[self._place] = False
            self.stop()
        return True

    def _distrust(self, sign: int) -> None:
        if sign and len(self._misleading) < _MAX_REMEMBERED:
            self._misleading.add(sign)

    def _begin_part(self, part: int, ends_step: bool) -> None:
        """Ends the gap, and the step if ends_step says so. It then begins a part, in a new step if there is none."""
        now = monotonic_ns()
        was_forward = _recorded() != self._recorded_before
        if self._place:
            self._forward_at[self._place] = was_forward
        step = self._step
        if step and self._expects_forward:
            self._end_expected_forward(step, was_forward, now)
            was_forward = False
        if step and ends_step:
            start = self._since if was_forward else now
            self._end_step(step, start)
            step = self._begin_step(start)
        elif not step:
            if part == DATA:
                self._early_fetches.clear()
            # Outside a step, the start of a forward pass is known only if a batch came before it.
            was_forward = was_forward and self._has_early_batch()
            step = self._begin_first_step(now)
        if self.trace.is_annotated():
            step.is_annotated = True
            self.trace.withdraw_step(now)
        if was_forward:
            step.times[FORWARD] += now - self._since
            self.trace.add_past(_NAMES[FORWARD], self._since, now)
        self.trace.enclose(now)
        self.trace.open_part(_NAMES[part], now)
        self.part = part
        self._since = now

    def _end_part(self) -> None:
        now = monotonic_ns()
        if self._step and self.part is not None:
            self._step.times[self.part] += now - self._since
        self.trace.close_part(now)
        self.part = None
        self._since = now

    def _place_after(self, part: int) -> _Place:
        step = self._step
        return (part, 0, step.passes, len(step.updated)) if step else (part, 0, 0, 0)

    def _begin_gap(self, place: _Place | None, is_likely_forward: bool) -> None:
        """Begins a gap. The second argument counts only if no gap has been seen at the place."""
        if len(self._forward_at) > _MAX_REMEMBERED:
            self._forward_at.clear()
        self._place = place
        self._recorded_before = _recorded()
        self._expects_forward = place is not None and self._forward_at.get(place, is_likely_forward)
        if self._expects_forward:
            self.trace.open_part(_NAMES[FORWARD], self._since)

    def _end_expected_forward(self, step: _Step, was_forward: bool, now: int) -> None:
        self._expects_forward = False
        if was_forward:
            step.times[FORWARD] += now - self._since
            self.trace.close_part(now)
        else:
            self.trace.withdraw_part(now)

    def _has_early_batch(self) -> bool:
        """Reports whether the last fetch outside a step got a batch."""
        return bool(self._early_fetches) and self._early_fetches[-1][2]

    def _begin_first_step(self, now: int) -> _Step:
        """Begins a step that follows no other. If its batches have already been fetched, it began with those."""
        fetches = self._early_fetches if self._has_early_batch() else []
        self._early_fetches = []
        # The program trains, so what was taken for a sign of evaluation was none.
        self._distrust(self._evaluated_module)
        self._distrust(self._evaluated_data)
        self._evaluated_module = 0
        self._evaluated_data = 0
        self._was_annotated = self._was_annotated or self.trace.is_annotated()
        step = self._begin_step(fetches[0][0] if fetches else now)
        for start, end, got_batch in fetches:
            step.batches += got_batch
            step.times[DATA] += end - start
            self.trace.add_past(_NAMES[DATA], start, end)
        return step

    def _begin_step(self, start: int) -> _Step:
        self._step = _Step(start)
        if not self._was_annotated:
            self.trace.open_step(self._steps + 1, start)
        return self._step

    def _end_step(self, step: _Step, end: int) -> None:
        self._step = None
        self._steps += 1
        self._was_annotated = step.is_annotated
        self.trace.close_step(self._steps, end - step.start, step.times, step.skipped, end)
