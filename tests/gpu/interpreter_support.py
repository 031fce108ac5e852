"""Changes to Triton's interpreter, without which it cannot run these kernels, or not in good time."""

import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import triton.language as tl
from triton.runtime import interpreter


def install():
    _allow_loops_over_run_time_bounds()
    _take_any_mask_as_truth_values()
    _patch_the_language_once_a_launch()
    _run_teams_together()


def _allow_loops_over_run_time_bounds():
    """Triton 3.6 calls int() on a one-element array, which NumPy 2.4 refuses."""
    patch_tensor = interpreter._patch_lang_tensor

    def patch_index_too(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    interpreter._patch_lang_tensor = patch_index_too


def _take_any_mask_as_truth_values():
    """A comparison of scalars gives the interpreter a mask of integers, which Triton 3.9 refuses."""
    memory = interpreter._interpreter
    load, store = memory.load, memory.store
    memory.load = lambda pointers, mask, *rest: load(pointers, mask.astype(bool), *rest)
    memory.store = lambda pointers, values, mask: store(pointers, values, mask.astype(bool))


def _patch_the_language_once_a_launch():
    """The interpreter does so at each call of a helper, which takes most of its time."""
    interpreter.InterpretedFunction.__call__ = lambda self, *args, **kwargs: self.rewrite()(*args, **kwargs)
    patch = interpreter._patch_lang
    everything = SimpleNamespace(__globals__={"tl": tl, "core": tl.core})
    interpreter._patch_lang = lambda _: patch(everything)


def _run_teams_together():
    """Give each program along axis 0 its own thread. Run one after another, a team would wait for ever."""
    builder, own = interpreter.interpreter_builder, threading.local()
    type(builder).grid_idx = property(lambda _: own.index, lambda _, index: setattr(own, "index", index))
    atomic, initialise = builder.create_atomic_rmw, interpreter.GridExecutor.__init__

    def yielding_atomic(*arguments):
        if own.failed.wait(0.001):
            raise threading.BrokenBarrierError("another program of the team has failed")
        return atomic(*arguments)

    def initialise_together(self, function, *rest):
        def program(index, arguments, failed):
            own.index, own.failed = index, failed
            try:
                with np.errstate(all="ignore"):  # A GPU overflows in silence too.
                    function(**arguments)
            except threading.BrokenBarrierError:
                pass
            except Exception:
                failed.set()
                raise

        def team(**arguments):
            rank, number, _ = own.index
            if rank == 0:
                size, failed = builder.grid_dim[0], threading.Event()
                with ThreadPoolExecutor(size) as pool:
                    list(pool.map(lambda rank: program((rank, number, 0), arguments, failed), range(size)))

        initialise(self, function, *rest)
        self.fn = functools.update_wrapper(team, function)
        self.fn.__signature__ = inspect.signature(function)

    builder.create_atomic_rmw = yielding_atomic
    interpreter.GridExecutor.__init__ = initialise_together
