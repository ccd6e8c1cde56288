"""The mathematics of MAML for RL: a policy gradient step on one task, and a trust-region step through all of those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from habitus.extend import Distribution

Act = Callable[[Tensor, Tensor], Distribution]
"""From a policy's weights, as one vector, and inputs."""

_CURVATURE_STRIDE = 5
"""Curvature is estimated from one in this many steps, as is usual for TRPO. The line search sees them all."""
_LEAST_FOR_CURVATURE = 200
_CONJUGATE_STEPS, _DAMPING = 10, 1e-3
_BACKTRACKS, _BACKTRACK = 15, 0.8


@dataclass(frozen=True)
class Samples:
    """One task's steps in one round."""

    inputs: Tensor
    actions: Tensor
    advantages: Tensor
    behaviour: Distribution

    def thinned(self) -> "Samples":
        stride = max(1, min(_CURVATURE_STRIDE, len(self.inputs) // _LEAST_FOR_CURVATURE))
        behaviour = replace(self.behaviour, parameters=self.behaviour.parameters[::stride])
        return Samples(self.inputs[::stride], self.actions[::stride], self.advantages[::stride], behaviour)


def advantages(seen: Tensor, rewards: Tensor, ages: Tensor, discount: float) -> Tensor:
    """Standardised returns, less a linear baseline in the observation and the time (Duan et al., 2016)."""
    episode = (ages == 0).cumsum(0) - 1
    table = rewards.new_zeros(int(ages.max()) + 2, int(episode[-1]) + 1).index_put((ages, episode), rewards)
    for age in reversed(range(len(table) - 1)):
        table[age] += discount * table[age + 1]
    returns, time = table[ages, episode].double(), ages[:, None] / len(table)
    features = torch.cat([seen, seen.square(), *(time**power for power in range(4))], -1).double()
    gram = features.T @ features + 1e-5 * torch.eye(features.shape[1], device=seen.device)
    errors = returns - features @ torch.linalg.solve_ex(gram, features.T @ returns).result
    standardised: Tensor = ((errors - errors.mean()) / (errors.std(correction=0) + 1e-8)).to(rewards.dtype)
    return standardised


def adapted(act: Act, weights: Tensor, samples: Samples, rate: float) -> Tensor:
    """After one step up the policy gradient. It can be differentiated if `weights` needs a gradient."""
    with torch.enable_grad():
        start = weights if weights.requires_grad else weights.detach().requires_grad_()
        gain = (act(start, samples.inputs).log_prob(samples.actions) * samples.advantages).mean()
        (gradient,) = torch.autograd.grad(gain, start, create_graph=weights.requires_grad)
    return weights + rate * gradient


@dataclass(frozen=True)
class MetaObjective:
    """What the weights earn after they are adapted, as a mean over tasks."""

    act: Act
    rate: float
    tasks: Sequence[tuple[Samples, Samples]]
    """Each one's steps before its adaptation, and after."""

    def of_task(self, weights: Tensor, before: Samples, after: Samples) -> Tensor:
        """[the importance-sampled advantage, the KL from the policy that took the steps]."""
        policy = self.act(adapted(self.act, weights, before, self.rate), after.inputs)
        ratios = (policy.log_prob(after.actions) - after.behaviour.log_prob(after.actions)).exp()
        return torch.stack([(ratios * after.advantages).mean(), after.behaviour.kl(policy).mean()])

    def value(self, weights: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.stack([self.of_task(weights.detach(), *task) for task in self.tasks]).mean(0)

    def gradient(self, weights: Tensor) -> Tensor:
        start = weights.detach().requires_grad_()
        each = [torch.autograd.grad(self.of_task(start, *task)[0], start)[0] for task in self.tasks]
        return torch.stack(each).mean(0)

    def curvature(self, weights: Tensor) -> Callable[[Tensor], Tensor]:
        """Multiplies by the Hessian of that KL. It is JFJ, where F is the adapted policy's Fisher information, and J,
        the Jacobian of the adaptation, is symmetric. So no third derivative is needed."""
        start, graphs = weights.detach().requires_grad_(), []
        for before, after in self.tasks:
            moved, after = adapted(self.act, start, before.thinned(), self.rate), after.thinned()
            there = adapted(self.act, weights.detach(), before, self.rate).requires_grad_()
            policy = self.act(there, after.inputs)
            kl = replace(policy, parameters=policy.parameters.detach()).kl(policy).mean()
            graphs.append((moved, there, torch.autograd.grad(kl, there, create_graph=True)[0]))

        def times(output: Tensor, given: Tensor, vector: Tensor) -> Tensor:
            return torch.autograd.grad(output, given, vector, retain_graph=True)[0]

        return lambda vector: torch.stack(
            [times(moved, start, times(slope, there, times(moved, start, vector))) for moved, there, slope in graphs]
        ).mean(0)


def conjugate_gradients(times: Callable[[Tensor], Tensor], target: Tensor, steps: int) -> Tensor:
    """Approaches the x for which `times(x)` is `target`."""
    solution, residual, direction = torch.zeros_like(target), target, target
    for _ in range(steps):
        if (size := residual @ residual) < 1e-20:
            break
        product = times(direction)
        length = size / (direction @ product)
        solution, residual = solution + length * direction, residual - length * product
        direction = residual + (residual @ residual) / size * direction
    return solution


def trust_region_step(objective: MetaObjective, weights: Tensor, max_kl: float) -> tuple[Tensor, Tensor]:
    """TRPO (Schulman et al., 2015). Returns weights that earn more, or else these, and their KL."""
    gradient, curvature, (gain, kl) = (
        objective.gradient(weights),
        objective.curvature(weights),
        objective.value(weights),
    )
    direction = conjugate_gradients(lambda vector: curvature(vector) + _DAMPING * vector, gradient, _CONJUGATE_STEPS)
    step = direction * (2 * max_kl / (direction @ gradient)).sqrt()
    for tries in range(_BACKTRACKS if step.isfinite().all() else 0):
        new_gain, new_kl = objective.value(moved := weights + _BACKTRACK**tries * step)
        if new_gain > gain and new_kl <= kl + max_kl:
            return moved, new_kl
    return weights, kl
