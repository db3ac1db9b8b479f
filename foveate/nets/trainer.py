"""The one trainer: streamed batches, validation, checkpoints, mixed precision and several processes."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from time import perf_counter
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from foveate.chunks.location import Location
from foveate.chunks.variables import Array
from foveate.console import counting
from foveate.errors import FoveateError
from foveate.nets import weights
from foveate.nets.hardware import Team, best_device, fast_dtype, fast_precision

CHECKPOINT = "checkpoint.safetensors"

Batch = dict[str, Tensor]
# For each epoch: its number, its seconds, and the mean of each measure, as `loss` and `validation_loss`.
History = list[dict[str, float]]

_WARM_UP = 0.1
# A pretrained part waits for this share of the run, and then learns at this share of the rate. Gradients
# through untrained layers would erase what it knows.
_WAIT, _GENTLE = 0.3, 0.2


class Samples(Protocol):
    """A data set that stays on disk. It must pickle."""

    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator | None) -> tuple[Hashable, Any]:
        """Decide how to augment a sample, or not to without `rng`. Returns its size and the decision."""

    def load(self, decision: Any) -> Mapping[str, Array]: ...


class Objective(nn.Module):
    """A network with its losses. `forward` gives measures with a value per sample; `loss` is minimised."""

    kind: str
    network: nn.Module

    def notes(self) -> dict[str, Any]:
        """What is needed, besides the weights, to build the network again."""
        return {}

    def pretrained(self) -> Iterable[nn.Parameter]:
        """The parameters that start late, and learn slowly."""
        return ()


@dataclass(frozen=True)
class Plan:
    """AdamW with a short warm-up and a cosine decay. A batch is shared out among the processes."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    seed: int


class _Batches(Dataset[Batch]):
    """One epoch's batches, of samples of one size each. They do not depend on the number of processes."""

    def __init__(self, samples: Samples, size: int, team: Team, rng: np.random.Generator | None) -> None:
        self._samples, self._team = samples, team
        by_size = defaultdict(list)
        for index in rng.permutation(len(samples)).tolist() if rng else range(len(samples)):
            shape, decision = samples.draw(index, rng)
            by_size[shape].append(decision)
        self._batches = [
            each[at : at + size] for each in by_size.values() for at in range(0, len(each), size)
        ]
        if rng:
            self._batches = [self._batches[at] for at in rng.permutation(len(self._batches))]

    def __len__(self) -> int:
        return len(self._batches)

    def count(self, number: int) -> int:
        return len(self._batches[number])

    def __getitem__(self, number: int) -> Batch:
        """This process's part. With none, it must still take the step, so it gets a sample of no weight."""
        whole = self._batches[number]
        own = whole[self._team.rank :: self._team.size]
        loaded = [self._samples.load(decision) for decision in own or whole[:1]]
        batch = {name: torch.from_numpy(np.stack([each[name] for each in loaded])) for name in loaded[0]}
        return batch | {"weight": torch.full((len(loaded),), float(bool(own)))}


class Trainer:
    """Trains into a folder, and carries on from the checkpoint there.

    `identity` describes the data and whatever else a checkpoint must share with this run to be continued.
    """

    def __init__(
        self,
        build: Callable[[], Objective],
        plan: Plan,
        folder: Location,
        identity: Mapping[str, Any],
        team: Team,
    ) -> None:
        self._plan, self._folder, self._team, self._device = plan, folder, team, best_device()
        self._identity = {name: value for name, value in asdict(plan).items() if name != "epochs"} | dict(
            identity
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(plan.seed)
            self.objective = build().to(self._device)
        learned = [each for each in self.objective.parameters() if each.requires_grad]
        self._pretrained = set(self.objective.pretrained())
        groups: list[dict[str, Any]] = [
            {
                "params": [
                    each for each in learned if (each in self._pretrained, each.ndim > 1) == (slow, decays)
                ],
                "weight_decay": plan.weight_decay * decays,
                "peak": plan.learning_rate * (_GENTLE if slow else 1),
            }
            for slow, decays in product((False, True), (True, False))
        ]
        self._optimiser = torch.optim.AdamW(groups, plan.learning_rate, fused=True)
        self._dtype = fast_dtype(self._device)
        self._scaler = torch.GradScaler(self._device.type, enabled=self._dtype == torch.float16)
        self.history: History = []

    def resume(self) -> None:
        """Take up the folder's checkpoint, if it has one. That of another run is refused."""
        if not (file := self._folder / CHECKPOINT).exists():
            return
        tensors, notes = weights.load(file, "checkpoint")
        if changed := [
            name for name, value in self._identity.items() if notes["identity"].get(name) != value
        ]:
            raise FoveateError(f"{file}: is of a run with another {changed[0]}; --overwrite starts again")
        state: dict[str, Any] = defaultdict(dict)
        for name, tensor in tensors.items():
            part, _, key = name.partition("/")
            state[part][key] = tensor
        self.objective.load_state_dict(state.pop("objective"))
        moments = {int(number): values for number, values in state.items()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
        for parameter, own in self._optimiser.state.items():
            # The fused step pairs values by their place in memory, and files hold them in the plain order.
            own |= {name: torch.empty_like(parameter).copy_(each) for name, each in own.items() if each.ndim}
        self.history = notes["history"]

    def fit(
        self, training: Samples, validation: Samples | None, progress: bool, report: Callable[[], object]
    ) -> None:
        """The model file gets the epoch with the best validation loss, or the last. Each calls `report`."""
        model: nn.Module = self.objective
        if self._team.size > 1:
            model = nn.parallel.DistributedDataParallel(model, find_unused_parameters=bool(self._pretrained))
        left = range(len(self.history), self._plan.epochs)
        bar = counting("train", len(left) * len(training), progress and self._team.leads and bool(left))
        with bar as advance, torch.random.fork_rng(devices=[self._device] * (self._device.type == "cuda")):
            for epoch in left:
                started = perf_counter()
                means = self._means(self._steps(model, training, epoch, advance))
                if validation:
                    means |= {
                        f"validation_{name}": mean
                        for name, mean in self._means(self._checks(validation)).items()
                    }
                if not math.isfinite(means["loss"] + means.get("validation_loss", 0)):
                    raise FoveateError(f"the loss is not finite in epoch {epoch + 1}; lower --learning-rate")
                self.history.append({"epoch": epoch + 1, **means, "seconds": perf_counter() - started})
                if self._team.leads:
                    self._save()
                    report()
        self._team.wait()

    @property
    def best(self) -> dict[str, float]:
        return min(reversed(self.history), key=lambda row: row.get("validation_loss", 0))

    def _loader(self, batches: _Batches) -> Iterator[Batch]:
        # On a CPU, loading ahead would only take cores from the arithmetic.
        ahead = 4 * (self._device.type == "cuda")
        loader = DataLoader(batches, batch_size=None, num_workers=ahead, pin_memory=bool(ahead))
        return (
            {name: each.to(self._device, non_blocking=True) for name, each in batch.items()}
            for batch in loader
        )

    def _measure(self, model: nn.Module, batch: Batch) -> Batch:
        with fast_precision():
            measures = model(batch)
        return {name: (values * batch["weight"]).sum() for name, values in measures.items()} | {
            "": batch["weight"].sum()
        }

    def _steps(
        self, model: nn.Module, samples: Samples, epoch: int, advance: Callable[[int], None]
    ) -> Iterator[Batch]:
        plan, team = self._plan, self._team
        # Seeding each epoch makes a resumed run equal to an unbroken one.
        torch.manual_seed(int(np.random.default_rng([plan.seed, epoch, team.rank]).integers(2**62)))
        batches = _Batches(samples, plan.batch_size, team, np.random.default_rng([plan.seed, epoch]))
        model.train()
        for number, batch in enumerate(self._loader(batches)):
            done = (epoch + (number + 0.5) / len(batches)) / plan.epochs
            for group in self._optimiser.param_groups:
                group["lr"] = group["peak"] * min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2
            for parameter in self._pretrained:
                parameter.requires_grad_(done >= _WAIT)
            sums = self._measure(model, batch)
            self._optimiser.zero_grad()
            # Processes average their gradients. Each sample weighs the same, in a short batch too.
            self._scaler.scale(sums["loss"] * team.size / plan.batch_size).backward()
            self._scaler.unscale_(self._optimiser)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            self._scaler.step(self._optimiser)
            self._scaler.update()
            advance(batches.count(number))
            yield sums

    def _checks(self, samples: Samples) -> Iterator[Batch]:
        self.objective.eval()
        for batch in self._loader(_Batches(samples, self._plan.batch_size, self._team, None)):
            with torch.no_grad():
                sums = self._measure(self.objective, batch)
            yield sums

    def _means(self, batches: Iterator[Batch]) -> dict[str, float]:
        names: Sequence[str] = ()
        total: Any = 0
        for sums in batches:
            names, total = list(sums), total + torch.stack(list(sums.values())).detach().double()
        *sums_of_all, count = self._team.total(total).tolist()
        return {name: value / count for name, value in zip(names, sums_of_all, strict=False)}

    def _save(self) -> None:
        objective = self.objective
        if self.best is self.history[-1]:
            weights.save(
                self._folder / weights.MODEL,
                objective.kind,
                objective.network.state_dict(),
                objective.notes(),
            )
        parts = {"objective": objective.state_dict(), **self._optimiser.state_dict()["state"]}
        tensors = {
            f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()
        }
        weights.save(
            self._folder / CHECKPOINT,
            "checkpoint",
            tensors,
            {"identity": self._identity, "history": self.history},
        )
