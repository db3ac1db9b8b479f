"""The losses that Carvalho et al. (2018) compare.

Each gives a value for each sample, from its known pixels alone. They take the logarithms of the predicted
depth and variance, the true depth, where that is known, and the image.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

# The weight of L1, in metres, beside the adversary's verdict.
_FIDELITY = 10


def masked_mean(values: Tensor, known: Tensor) -> Tensor:
    return torch.where(known, values, 0).sum((1, 2)) / known.sum((1, 2)).clamp(1)


def _l1(logs: Tensor, _: Tensor, truth: Tensor, known: Tensor, *rest: Tensor) -> Tensor:
    return masked_mean((logs.exp() - truth).abs(), known)


def _l2(logs: Tensor, _: Tensor, truth: Tensor, known: Tensor, *rest: Tensor) -> Tensor:
    return masked_mean((logs.exp() - truth).square(), known)


def _berhu(logs: Tensor, _: Tensor, truth: Tensor, known: Tensor, *rest: Tensor) -> Tensor:
    """L1 up to a fifth of the sample's largest error, and quadratic past that (Laina et al. 2016)."""
    errors = torch.where(known, logs.exp() - truth, 0).abs()
    knee = 0.2 * errors.detach().amax((1, 2), keepdim=True) + 1e-9
    return masked_mean(torch.where(errors <= knee, errors, (errors**2 + knee**2) / (2 * knee)), known)


def _eigen(
    logs: Tensor, _: Tensor, truth: Tensor, known: Tensor, *rest: Tensor, gradients: bool = False
) -> Tensor:
    """Half of the error that one scale would remove is forgiven."""
    errors = logs - truth.log()
    loss = masked_mean(errors**2, known) - 0.5 * masked_mean(errors, known) ** 2
    for axis in (1, 2) if gradients else ():
        both = known.narrow(axis, 1, known.shape[axis] - 1) & known.narrow(axis, 0, known.shape[axis] - 1)
        loss = loss + masked_mean(errors.diff(dim=axis) ** 2, both)
    return loss


def _heteroscedastic(
    logs: Tensor, log_variances: Tensor, truth: Tensor, known: Tensor, *rest: Tensor
) -> Tensor:
    """Kendall and Gal (2017)."""
    return masked_mean(0.5 * ((logs.exp() - truth).square() * (-log_variances).exp() + log_variances), known)


LOSSES: dict[str, Callable[..., Tensor]] = {
    "l1": _l1,
    "l2": _l2,
    "berhu": _berhu,
    "eigen": _eigen,
    "eigen_gradient": partial(_eigen, gradients=True),
    "heteroscedastic": _heteroscedastic,
}


class Adversary(nn.Module):
    """A conditional least-squares GAN on patches, plus L1.

    One step trains both sides: the judge learns from a detached depth, and the depth from a detached judge.
    """

    def __init__(self) -> None:
        super().__init__()
        steps = (
            nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)) for a, b in pairwise((4, 32, 64, 128))
        )
        self.judge = nn.Sequential(*steps, nn.Conv2d(128, 1, 3, padding=1))

    def forward(
        self, logs: Tensor, log_variances: Tensor, truth: Tensor, known: Tensor, colours: Tensor
    ) -> Tensor:
        def miss(shown: Tensor, target: int, frozen: bool = False) -> Tensor:
            # Both kinds are blank where the truth is, so holes tell the judge nothing.
            pair = torch.cat([colours, torch.where(known, shown, 0)[..., None]], dim=3).permute(0, 3, 1, 2)
            own = {name: each.detach() if frozen else each for name, each in self.judge.named_parameters()}
            return (
                (torch.func.functional_call(self.judge, own, pair).float() - target).square().mean((1, 2, 3))
            )

        judging = 0.5 * (miss(truth.log(), 1) + miss(logs.detach(), 0))
        return _l1(logs, log_variances, truth, known) + (miss(logs, 1, frozen=True) + judging) / _FIDELITY
