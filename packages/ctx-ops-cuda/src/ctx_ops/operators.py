"""One kernel as torch sees it: an operator in `torch.ops.ctx`, with shapes for tracing and with gradients.

Plain eager calls go straight to the launcher, because the dispatcher would cost more than a small kernel does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ctx_ops import checks, kernels, reference
from ctx_ops.launcher import has_kernels, launch

LIBRARY = torch.library.Library("ctx", "DEF")
PLAIN = (Tensor, torch.nn.Parameter)

# (the backward kernel's results, the outputs' gradients, the arguments, which need one) -> a gradient for each argument
Gradients = Callable[[Any, Sequence[Tensor], Sequence[Any], Sequence[bool]], tuple[Tensor | None, ...]]


def _define(name: str, schema: str, check: Callable[..., None], kernel: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        check(*args)
        if not has_kernels(args[0]):
            raise ValueError(f"ctx::{name} has no kernel for {args[0].dtype} on {args[0].device}; call ctx_ops instead")
        return kernel(launch, *args)

    def shapes(*args: Any) -> Any:
        check(*args)
        return kernel(lambda *_: None, *args)

    LIBRARY.define(name + schema)
    LIBRARY.impl(name, run, "CPU")
    LIBRARY.impl(name, run, "CUDA")
    torch.library.register_fake(f"ctx::{name}", shapes, lib=LIBRARY)
    return getattr(torch.ops.ctx, name).default


def _traced(x: Tensor) -> bool:
    """Whether something other than the kernel wants to see the call."""
    return type(x) not in PLAIN or torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()


class Operator:
    """Joins the functions called `name` in checks, kernels and reference, and `name_backward` in kernels."""

    def __init__(self, name: str, arguments: str, n_outputs: int = 1, n_grads: int = 0, gradients: Any = None) -> None:
        self.check, self.kernel, self.reference = (getattr(module, name) for module in (checks, kernels, reference))
        self.op = _define(name, f"({arguments}) -> {_tensors(n_outputs)}", self.check, self.kernel)
        self.numbers = [i for i, argument in enumerate(arguments.split(", ")) if argument.endswith(("margin", "scale"))]
        if gradients is None:
            return
        self.gradients: Gradients = gradients
        self.backward_kernel = getattr(kernels, f"{name}_backward")
        grads = "".join(f"Tensor grad{i}, " for i in range(n_outputs))
        schema = f"({grads}{arguments}) -> {_tensors(n_grads)}"
        self.n_outputs = n_outputs
        self.backward_op = _define(f"{name}_backward", schema, self._check_backward, self.backward_kernel)
        torch.library.register_autograd(f"ctx::{name}", self._backward, setup_context=self._save, lib=LIBRARY)

        def forward(ctx: Any, *args: Any) -> Any:
            self._save(ctx, args, None)
            return self.kernel(launch, *args)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(self._backward)}
        function: Any = type(name, (torch.autograd.Function,), methods)
        self.differentiably = super(torch.autograd.Function, function).apply  # type: ignore[misc]

    def __call__(self, *args: Any) -> Any:
        self.check(*args)
        x = args[0]
        if not has_kernels(x) or torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return self.reference(*args)  # which also serves vmap, torch.func and forward-mode derivatives
        if torch.compiler.is_compiling() or _traced(x):
            return self._through_dispatcher(args)
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*args):
            return self.differentiably(*args)
        return self.kernel(launch, *args)

    def _through_dispatcher(self, args: Sequence[Any]) -> Any:
        """Numbers travel as tensors, so that a compiled graph serves every value of them."""
        return self.op(*[_as_tensor(arg, args[0]) if i in self.numbers else arg for i, arg in enumerate(args)])

    def _check_backward(self, *grads_and_args: Any) -> None:
        grads, args = grads_and_args[: self.n_outputs], grads_and_args[self.n_outputs :]
        self.check(*args)
        outputs = self.kernel(lambda *_: None, *args)
        for grad, output in zip(grads, outputs if self.n_outputs > 1 else [outputs], strict=True):
            if (grad.shape, grad.dtype, grad.device) != (output.shape, output.dtype, output.device):
                raise ValueError("a gradient must have its output's shape, dtype and device")

    @staticmethod
    def _save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(*[arg for arg in inputs if isinstance(arg, Tensor)])
        ctx.others = [... if isinstance(arg, Tensor) else arg for arg in inputs]

    def _backward(self, ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = iter(ctx.saved_tensors)
        args = [next(saved) if arg is ... else arg for arg in ctx.others]
        if torch.is_grad_enabled():
            return self._differentiable_backward(grads, args, ctx.needs_input_grad)
        if _traced(grads[0]) or not torch._C._has_storage(grads[0]):
            tensors = [_as_tensor(arg, args[0]) if i in self.numbers else arg for i, arg in enumerate(args)]
            results = self.backward_op(*grads, *tensors)
        else:
            results = self.backward_kernel(launch, *grads, *args)
        return self.gradients(results, grads, args, ctx.needs_input_grad)

    def _differentiable_backward(
        self, grads: Sequence[Tensor], args: Sequence[Any], needs: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        """Second derivatives come from the reference."""
        args = [arg.view_as(arg) if needed else arg for arg, needed in zip(args, needs, strict=True)]
        outputs = self.reference(*args)
        pairs = zip(outputs if self.n_outputs > 1 else [outputs], grads, strict=True)
        outputs, grads = zip(*[pair for pair in pairs if pair[0].requires_grad], strict=True)
        wanted = [arg for arg, needed in zip(args, needs, strict=True) if needed]
        found = iter(torch.autograd.grad(outputs, wanted, grads, create_graph=True, allow_unused=True))
        return tuple(next(found) if needed else None for needed in needs)


def _tensors(count: int) -> str:
    return "Tensor" if count == 1 else f"({', '.join(['Tensor'] * count)})"


def _as_tensor(number: float | Tensor, like: Tensor) -> Tensor:
    return number if isinstance(number, Tensor) else like.new_ones((), dtype=torch.float32) * number
