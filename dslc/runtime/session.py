"""The session of a script. It partitions what outgrows the memory, and follows the script's loops and devices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dslc.base.memory import free_bytes
from dslc.base.thresholds import THRESHOLDS
from dslc.hops.node import Form, Work
from dslc.ops.op import Op
from dslc.runtime.base_session import Operand
from dslc.runtime.local_session import LocalSession
from dslc.values.matrix import Matrix, Storage, is_on_cluster

if TYPE_CHECKING:
    from dslc.runtime.partitioned.partitioner import Partitioner


class Session(LocalSession):
    @cached_property
    def partitioner(self) -> Partitioner:
        from dslc.runtime.partitioned.partitioner import Partitioner

        self._may_outgrow = True  # what is as tall as a partitioned matrix goes to the workers too
        return Partitioner(self)

    def outgrows(self, size: int) -> bool:
        """Half of --memory is left for what is made from it."""
        if self.config.eager:
            return False
        if self.config.memory:
            return 2 * size > self.config.memory
        return size > THRESHOLDS.never_partitioned_bytes and size > free_bytes()

    def _by_storage(self, op: Op, operands: Sequence[Operand], params: tuple[Any, ...]) -> Any:
        if not any(map(is_on_cluster, operands)):
            return super()._by_storage(op, operands, params)
        from dslc.runtime.partitioned.dispatch import apply_partitioned

        return apply_partitioned(self.partitioner, op, operands, params)

    def _take_over(self, work: Work, inputs: dict[int, Any], places: dict[int, str]) -> list[Storage] | None:
        from dslc.runtime.partitioned.dispatch import take_over

        return take_over(self.partitioner, work, inputs, places)

    def _collect(self, matrix: Matrix) -> None:
        self.partitioner.collect(matrix, "this operation")

    def synchronize(self) -> None:
        self.flush()
        if "partitioner" in vars(self):
            self.partitioner.settle()
        if self.has_gpu:
            self.engine.synchronize()
            self.verify()

    def enter_loop(self, turns: int | None) -> int:
        """A token for `end_turn`.

        Flushing at the end of each turn makes every turn ask for the same plan. But a short loop that starts in the
        middle of a recording, such as one over a network's layers, is part of a larger step, and so is any under
        `grad`, and a longer one in a call that comes again. It is cut only where the tape grows long, or keeps data
        alive that the script has dropped.
        """
        few = THRESHOLDS.few_repeated_turns if self.watched and self.repeats else THRESHOLDS.few_turns
        joins_recording = self.traces or ((self.tape.entries or self.watched) and (turns is None or turns < few))
        return self.tape.generation if joins_recording else -1

    def end_turn(self, token: int) -> None:
        tape = self.tape
        is_long = len(tape.entries) > THRESHOLDS.max_tape_across_turns and not (
            self.traces or (self.watched and self.repeats)
        )
        if token != tape.generation or is_long or tape.retained > THRESHOLDS.max_retained_bytes:
            self.flush()

    def pin(self, device: str | None) -> str | None:
        """Ask for "cpu" or "gpu" from here on, or with None leave it to the planner. Gives the previous request."""
        previous = self.pinned
        if self.has_gpu:
            self.pinned = device
            self.offloads = device == "gpu" or (self.config.force_gpu and device is None)
            if self.tape.entries:
                self.tape.entries.append((Form.PIN, device))
        return previous
