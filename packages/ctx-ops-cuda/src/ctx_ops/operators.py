"""One kernel as torch sees it: an operator in `torch.ops.ctx`, with shapes for tracing and with gradients.

Plain eager calls go straight to the launcher, because the dispatcher would cost more than a small kernel does.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ctx_ops import checks, kernels, reference
from ctx_ops.internals import has_storage, is_transformed, is_watched
from ctx_ops.launcher import check_labels, has_kernels, launch

LIBRARY = torch.library.Library("ctx", "DEF")

Grads = tuple[Tensor | None, ...]
# (the backward kernel's results, the outputs' gradients, the arguments, which need one) -> a gradient for each argument
Gradients = Callable[[Any, Sequence[Tensor], Sequence[Any], Sequence[bool]], Grads]
ClassCount = Callable[[Sequence[Any]], int]  # from the arguments of an operator whose second one is labels


def _skip_launch(*_: object) -> None:
    pass


def _define(name: str, arguments: str, n_outputs: int, check: Callable[..., None]) -> Callable[..., Any]:
    kernel = getattr(kernels, name)

    def run(*args: Any) -> Any:
        check(*args)
        if not has_kernels(args[0]):
            raise ValueError(f"ctx::{name} has no kernel for {args[0].dtype} on {args[0].device}; call ctx_ops instead")
        return kernel(launch, *args)

    def shapes(*args: Any) -> Any:
        check(*args)
        return kernel(_skip_launch, *args)

    LIBRARY.define(f"{name}({arguments}) -> ({', '.join(['Tensor'] * n_outputs)})")
    LIBRARY.impl(name, run, "CPU")
    LIBRARY.impl(name, run, "CUDA")
    torch.library.register_fake(f"ctx::{name}", shapes, lib=LIBRARY)
    return getattr(torch.ops.ctx, name).default


def _traced(x: Tensor) -> bool:
    """Whether something other than the kernel wants to see the call."""
    return is_watched() or type(x) not in kernels.PLAIN


def is_plain_cpu(x: Tensor) -> bool:
    """Whether it is dense memory on the CPU that nothing traces or transforms."""
    return x.is_cpu and x.layout == torch.strided and not (x.is_nested or _traced(x) or is_transformed([x]))


def _as_tuple(outputs: Any) -> tuple[Tensor, ...]:
    return outputs if isinstance(outputs, tuple) else (outputs,)


class Operator:
    """Joins the functions called `name` in checks, kernels and reference. `arguments` is in torch's schema language."""

    def __init__(self, name: str, arguments: str, n_outputs: int = 1, n_classes: ClassCount | None = None) -> None:
        self.n_classes = n_classes
        self.check, self.kernel, self.reference = (getattr(module, name) for module in (checks, kernels, reference))
        self.op = _define(name, arguments, n_outputs, self.check)
        self.numbers = [i for i, argument in enumerate(arguments.split(", ")) if argument.endswith(("margin", "scale"))]
        self.differentiable: Sequence[int] = ()
        self.with_autograd: Callable[..., Any] = self.op

    def run(self, *args: Any) -> Any:
        self.check(*args)
        x = args[0]
        if not has_kernels(x) or is_transformed(args):
            return self.fall_back(*args)
        if _traced(x):
            return self.op(*self._with_tensor_numbers(args))
        for i in self.differentiable:
            if getattr(args[i], "requires_grad", False) and torch.is_grad_enabled():
                return self.with_autograd(*args)
        return self.kernel(launch, *args)

    def fall_back(self, *args: Any) -> Any:
        """Serves other devices and dtypes, and also vmap, torch.func and forward-mode derivatives."""
        if self.n_classes:
            check_labels(args[1], self.n_classes(args))
        return self.reference(*args)

    def _with_tensor_numbers(self, args: Sequence[Any]) -> list[Any]:
        """Through the dispatcher numbers travel as tensors, so that a compiled graph serves every value of them."""
        return [
            args[0].new_ones((), dtype=torch.float32) * arg
            if i in self.numbers and not isinstance(arg, Tensor)
            else arg
            for i, arg in enumerate(args)
        ]


class SvmOperator(Operator):
    """Its reference loops until values converge, which no transform can follow, so that is an operator too."""

    def __init__(self, name: str, arguments: str) -> None:
        super().__init__(name, arguments, n_outputs=2)
        LIBRARY.define(f"{name}_anywhere({arguments}) -> (Tensor, Tensor)")
        self.anywhere = getattr(torch.ops.ctx, f"{name}_anywhere").default
        LIBRARY.impl(self.anywhere, self._solve, "CompositeExplicitAutograd")
        torch.library.register_fake(self.anywhere, partial(self.kernel, _skip_launch), lib=LIBRARY)
        torch.library.register_vmap(self.anywhere, self._as_more_episodes, lib=LIBRARY)

    def fall_back(self, *args: Any) -> Any:
        return self.anywhere(args[0].detach(), *args[1:])

    def _solve(self, x: Tensor, labels: Tensor, c: float) -> Any:
        if has_kernels(x):
            return self.kernel(launch, x, labels, c)
        check_labels(labels, 2, sides=True)
        return self.reference(x, labels, c)

    def _as_more_episodes(self, info: Any, dims: Sequence[int | None], x: Tensor, labels: Tensor, c: float) -> Any:
        x, labels = (
            arg.expand(info.batch_size, *arg.shape) if dim is None else arg.movedim(dim, 0)
            for arg, dim in zip((x, labels), dims, strict=False)
        )
        fit = self.anywhere(x.flatten(0, 1), labels.flatten(0, 1), c)
        return tuple(part.unflatten(0, x.shape[:2]) for part in fit), (0, 0)


class DifferentiableOperator(Operator):
    """Adds `kernels.<name>_backward`, whose `n_results` tensors `gradients` hands to the `differentiable` arguments."""

    def __init__(
        self,
        name: str,
        arguments: str,
        *,
        differentiable: Sequence[int],
        gradients: Gradients,
        n_outputs: int = 1,
        n_results: int = 1,
        n_classes: ClassCount | None = None,
    ) -> None:
        super().__init__(name, arguments, n_outputs, n_classes)
        self.differentiable, self.gradients, self.n_outputs = differentiable, gradients, n_outputs
        self.backward_kernel = getattr(kernels, f"{name}_backward")
        grads = "".join(f"Tensor grad{i}, " for i in range(n_outputs))
        self.backward_op = _define(f"{name}_backward", grads + arguments, n_results, self._check_backward)
        torch.library.register_autograd(f"ctx::{name}", self._backward, setup_context=self._save, lib=LIBRARY)
        methods = {"forward": staticmethod(self._forward), "backward": staticmethod(self._backward)}
        function: Any = type(name, (torch.autograd.Function,), methods)
        self.with_autograd = function.apply

    def _check_backward(self, *grads_and_args: Any) -> None:
        grads, args = grads_and_args[: self.n_outputs], grads_and_args[self.n_outputs :]
        self.check(*args)
        for grad, output in zip(grads, _as_tuple(self.kernel(_skip_launch, *args)), strict=True):
            if grad.shape != output.shape or grad.dtype != output.dtype or grad.device != output.device:
                raise ValueError("a gradient must have its output's shape, dtype and device")

    @staticmethod
    def _save(ctx: Any, inputs: Sequence[Any], output: Any = None) -> None:
        ctx.save_for_backward(*[arg for arg in inputs if isinstance(arg, Tensor)])
        ctx.others = [... if isinstance(arg, Tensor) else arg for arg in inputs]

    def _forward(self, ctx: Any, *args: Any) -> Any:
        self._save(ctx, args)
        return self.kernel(launch, *args)

    def _backward(self, ctx: Any, *grads: Tensor) -> Grads:
        saved = iter(ctx.saved_tensors)
        args = [next(saved) if arg is ... else arg for arg in ctx.others]
        if torch.is_grad_enabled() or is_transformed(grads):
            return self._reference_backward(grads, args, ctx.needs_input_grad)
        if _traced(grads[0]) or not all(map(has_storage, grads)):  # a batch of gradients has none
            results = self.backward_op(*grads, *self._with_tensor_numbers(args))
        else:
            results = self.backward_kernel(launch, *grads, *args)
        return self.gradients(results, grads, args, ctx.needs_input_grad)

    def _reference_backward(self, grads: Sequence[Tensor], args: Sequence[Any], needs: Sequence[bool]) -> Grads:
        """For second derivatives, and for gradients under a transform."""
        with torch.enable_grad():
            args = [arg.view_as(arg) if needed else arg for arg, needed in zip(args, needs, strict=True)]
            pairs = zip(_as_tuple(self.reference(*args)), grads, strict=True)
        outputs, grads = zip(*[pair for pair in pairs if pair[0].requires_grad], strict=True)
        wanted = [arg for arg, needed in zip(args, needs, strict=True) if needed]
        found = iter(
            torch.autograd.grad(outputs, wanted, grads, create_graph=torch.is_grad_enabled(), allow_unused=True)
        )
        return tuple(next(found) if needed else None for needed in needs)
