"""Compiled C against torch's own kernels, on other numbers than were recorded."""

import itertools
import math
import random

import pytest
import torch
from torch.nn import functional as f

from habitus.compilation.c.lowering import _RULES
from habitus.compilation.c.pointwise import POINTWISE
from habitus.compilation.c.program import CProgram
from habitus.compilation.recorder import NotRepeatableError, record


def compiled(function, arguments, threads=1, generator=None):
    recording = record(lambda: function(*arguments), arguments, generator)
    program = CProgram(recording, arguments, threads)

    def run(*others):
        program(recording.inputs(others))
        return [result.clone() for result in program.results]

    run.recording, run.left_to_torch = recording, program.left_to_torch
    return run


def normal(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def assert_same(ours, theirs, rtol=2e-5, atol=2e-5):
    torch.testing.assert_close(ours, [value.detach() for value in theirs], rtol=rtol, atol=atol, equal_nan=True)


def with_gradients(outputs, inputs):
    loss = sum((output * output.detach().cos()).sum() for output in outputs)
    return [*outputs, *torch.autograd.grad(loss, inputs)]


def every_operation(x, y, row):
    index, mask, whole = x[:, 0].gt(0).long() * 2 + y[:, 1].lt(0), x > y, (3 * x).long()
    x, y, row = (tensor.detach().requires_grad_() for tensor in (x, y, row))
    differentiable = [
        *(x.add(y, alpha=2), x.sub(row), 1 - x, x / (y.abs() + 1), -x * y, x.addcmul(y, row, value=3), x.lerp(y, 0.3)),
        *(x.exp(), x.expm1(), x.abs().log(), x.abs().log1p(), x.tanh(), x.sigmoid(), x.erf(), x.erfc(), x.cosh()),
        *(x.sin(), (x / 9).atanh(), (x * x + 1).sqrt(), (x * x + 1).rsqrt(), 1 / (x * x + 1), x**3, x.abs() ** 1.5),
        *(x.relu(), f.leaky_relu(x), f.silu(x), f.softplus(x, 2, 3), x.clamp(-1, 0.5), x.clamp_min(0), x.clamp_max(0)),
        *(x.maximum(y), x.minimum(row), x.where(mask, row), x.clone(), x.roll(-2, 1), x[:, 1::3], x[-1]),
        *(x.sum(0), x.mean(1, True), x.amax(0), x.amin(1), x.var(1), x.var(correction=0), x[0].dot(row)),
        *(f.mse_loss(x, y, reduction=how) for how in ("mean", "sum", "none")),
        *(x.log_softmax(0), f.layer_norm(x, [19]), f.layer_norm(x, [19], row, row.exp()), f.linear(x, y, row[:7])),
        *(x @ y.T, x[None] @ y.T[None], torch.baddbmm(row[:7], x[None], y.T[None], beta=2, alpha=3)),
        *(torch.cat([x, y, row[None]]), torch.stack([x, y], -1), x.index_select(1, index), x.gather(1, index[:, None])),
    ]
    a, b = x.detach().clone(), y.detach()
    torch._foreach_lerp_([a], [b], 0.25)
    return [
        *with_gradients(differentiable, [x, y, row]),
        *(a, a.max(), a.min(), a.argmax(1), whole.argmax(0), whole.sum(), whole / 2, mask.any(), mask.all(0), ~mask),
        *(a[index - 2], a[:, index.view(7, 1)], a.clone().index_add_(0, index, b), a.bfloat16(), a.sign(), ~whole),
        *(a <= b, a >= 0, whole == 1, whole != 0, mask & (a < 0), mask | a.isnan(), a.logical_and(whole)),
        *(f.pad(a, (1, 2, 0, 3), value=4), a.scatter_reduce(0, index[:, None].expand(7, 19), b, "amax")),
        *(mask.logical_not(), mask.logical_or(whole), a.masked_fill(mask, -math.inf), a.clone().zero_()),
        *(torch.zeros(2), torch.ones(3), torch.full([2], 1.5), torch.arange(2, 9, 3), torch.scalar_tensor(4)),
        *(torch.zeros_like(a), torch.ones_like(a), torch.full_like(a, 2), a.clone().fill_(b[0, 0])),
        *(a.new_zeros(2), a.new_ones(2), a.new_full([2], 7), a.new_empty(3, 19).copy_(b[0]), a.new_zeros(0) + 1),
    ]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float64, 1e-11)])
def test_every_operation_that_is_lowered_gives_what_torch_does_and_so_does_its_gradient(dtype, tolerance):
    recorded, others = ([x.to(dtype) for x in normal(seed, (7, 19), (7, 19), (19,))] for seed in range(2))
    run = compiled(every_operation, recorded)
    assert_same(run(*others), every_operation(*others), rtol=tolerance, atol=tolerance)
    called = {call.operation.overloadpacket.__name__.removesuffix("_") for call in run.recording.calls}
    assert {*POINTWISE, *_RULES} - called == {"_fused_adam", "_fused_adamw"}
    left = {operation.overloadpacket.__name__ for operation in run.left_to_torch}
    assert left == ({"mm", "bmm", "addmm", "baddbmm"} if dtype == torch.float64 else set())


@pytest.mark.parametrize("kernel", [torch._fused_adam_, torch._fused_adamw_])
def test_adam_takes_torchs_steps_and_skips_those_that_torch_skips(kernel):
    def step(state, gradient, skip):
        weight, mean, square, count = state
        options = {"beta1": 0.8, "beta2": 0.99, "eps": 1e-3, "weight_decay": 0.3, "amsgrad": False, "maximize": False}
        lists = [weight], [gradient.clone()], [mean], [square], [], [count.add_(1 - skip)]
        kernel(*lists, lr=0.1, grad_scale=count + 1, found_inf=skip, **options)
        return [weight, mean, square]

    ours, theirs = ([*normal(0, 37), torch.zeros(37), torch.zeros(37), torch.zeros(())] for _ in range(2))
    run = compiled(lambda *given: step(ours, *given), [*normal(1, 37), torch.zeros(())])
    for seed, skip in enumerate([1.0, 0.0, 0.0, 1.0, 0.0]):
        given = normal(seed, 37)[0] * (math.nan if skip else 1), torch.tensor(skip)
        assert_same(run(*given), step(theirs, *given), atol=1e-6)
    assert not run.left_to_torch


def test_elementary_functions_are_within_a_few_roundings_and_keep_what_is_not_finite():
    def functions(x):
        return [x.exp(), x.log(), x.log1p(), x.tanh(), x.sigmoid(), x.relu(), x.clamp(0, 1), x.max(), x.min()]

    sizes = torch.logspace(-30, 1.9, 4000)
    x = torch.cat([sizes, -sizes, torch.tensor([0, -1, 88.7, 89, -200, 1e30, -1e30, math.inf, -math.inf, math.nan])])
    exact = [value.float() for value in functions(x.double())]
    assert_same(compiled(functions, [torch.ones_like(x)])(x), exact, rtol=8e-7, atol=1e-37)


def test_bfloat16_is_rounded_to_the_nearest_and_ties_go_to_even():
    x = torch.cat([*normal(0, 999), torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 3.4e38, math.nan, -math.inf])])
    assert_same(compiled(lambda x: [x.bfloat16()], [torch.ones_like(x)])(x), [x.bfloat16()], rtol=0, atol=0)


SIZES = [(1, 70, 9), (2, 33, 70), (5, 2, 3), (7, 30, 12), (13, 17, 49), (64, 64, 96), (160, 600, 130), (256, 256, 32)]


@pytest.mark.parametrize("flags", ["", "-mno-amx-bf16", "-mno-avx512f", "-mno-avx"])
def test_products_of_any_size_and_layout_are_exact_on_each_instruction_set(flags, monkeypatch):
    """Sums of small whole numbers have no rounding, so any order gives the same."""
    if flags and torch.cpu.get_capabilities()["architecture"] != "x86_64":
        pytest.skip("those are the flags of x86")
    monkeypatch.setenv("CFLAGS", flags)

    def factors(seed):
        shapes = [shape for m, k, n in SIZES for shape in ((2, m, k), (2, k, n))]
        plain = [(x * 0.7).round().to(t) for t in (torch.float32, torch.bfloat16) for x in normal(seed, *shapes)]
        return [layout for x in plain for layout in (x, x.mT.contiguous().mT)]

    def products(*given):
        pairs = (itertools.product(given[at : at + 2], given[at + 2 : at + 4]) for at in range(0, len(given), 4))
        return [left @ right for left, right in itertools.chain(*pairs)]

    exact = products(*(x.double() for x in factors(1)))
    run = compiled(products, factors(0), threads=3)
    for ours, theirs in zip(run(*factors(1)), exact, strict=True):
        assert torch.equal(ours, theirs.to(ours.dtype))


def test_the_number_of_threads_changes_no_bit():
    def layer(x, weight):
        hidden = f.layer_norm(x @ weight, [256]).tanh()
        return [hidden, hidden.sum(0), hidden.sum(), hidden.T @ x]

    shapes = (512, 200), (200, 256)
    alone, shared = (compiled(layer, normal(0, *shapes), threads) for threads in (1, 4))
    for seed in range(20):
        assert_same(shared(*normal(seed, *shapes)), alone(*normal(seed, *shapes)), rtol=0, atol=0)


def tangle(seed, values):
    """Random operations, many of them in place and through views, where a wrong fusion or reuse of memory shows."""
    rng, values = random.Random(seed), [*values]
    views = [lambda x: x, lambda x: x, lambda x: x.T, lambda x: x[:1].expand(9, 9), lambda x: x[:, 2:3].expand(9, 9)]
    moves = [
        lambda x, y, z: (x + y).tanh(),
        lambda x, y, z: z.copy_(x * 0.5 - y * 0.5),
        lambda x, y, z: z.T.mul_(0.5).add_(y.sigmoid()).T,
        lambda x, y, z: (z[1:].copy_(x[:-1] * 1), z)[1],
        lambda x, y, z: x - y.mean(rng.randrange(2), keepdim=True),
        lambda x, y, z: z.sub_(z.amax(1, keepdim=True)).tanh_(),
        lambda x, y, z: (x @ y / 9).tanh(),
        lambda x, y, z: x[torch.arange(9).roll(2, 0)] * 0.5 + x * 0.5,
        lambda x, y, z: x.cumsum(0) / 9,
    ]
    for _ in range(60):
        x, y = (rng.choice(views)(rng.choice(values[-4:])) for _ in range(2))
        values.append(rng.choice(moves)(x, y, rng.choice(values[-4:] + values[:1])))
    return values[::7]


@pytest.mark.parametrize("seed", range(4))
def test_tangled_programs_give_torchs_results_and_leave_its_state(seed):
    ours, theirs = normal(9, (9, 9)), normal(9, (9, 9))
    run = compiled(lambda x: tangle(seed, [*ours, x * 1]), normal(0, (9, 9)))
    for again in range(3):
        (x,) = normal(again + 1, (9, 9))
        assert_same(run(x), tangle(seed, [*theirs, x * 1]))


def test_a_product_that_is_copied_is_still_there_to_be_read():
    def both(x):
        return [product := x @ x, product.clone()]

    assert_same(compiled(both, normal(0, (9, 9)))(*normal(1, (9, 9))), both(*normal(1, (9, 9))))


def test_what_has_no_lowering_is_left_to_torch():
    def mixed(x, kernel):
        return [f.conv2d(x * 2, kernel).relu().flatten().sort()[1] + 1, x.half().sum()]

    shapes = (2, 3, 6, 6), (4, 3, 3, 3)
    run = compiled(mixed, normal(0, *shapes))
    assert_same(run(*normal(1, *shapes)), mixed(*normal(1, *shapes)))
    assert torch.ops.aten.convolution.default in run.left_to_torch


@pytest.mark.parametrize("stray", [3, -4, 2**40])
def test_an_index_out_of_range_is_an_error(stray):
    run = compiled(lambda index: [torch.arange(3.0)[index]], [torch.tensor([0, 1])])
    with pytest.raises(IndexError):
        run(torch.tensor([0, stray]))
    assert run(torch.tensor([-1, 1]))[0].tolist() == [2, 1]


def test_only_the_named_generator_may_be_drawn_from_and_recording_draws_nothing():
    ours, theirs = (torch.Generator().manual_seed(3) for _ in range(2))
    run = compiled(lambda x: [x + torch.randn(3, generator=ours)], [torch.ones(3)], generator=ours)
    for _ in range(2):
        assert_same(run(torch.zeros(3)), [torch.randn(3, generator=theirs)])
    with pytest.raises(NotRepeatableError):
        record(lambda: torch.randn(3, generator=theirs), [], ours)


def test_programs_that_share_a_plan_each_keep_to_their_own_state():
    def adding(total, other):
        return compiled(lambda x: [total.add_(x) * other], [torch.zeros(3)])

    first, second, third = torch.ones(3), torch.full((3,), 10.0), torch.ones(6)
    runs = [adding(first, torch.full((3,), 2.0)), adding(second, torch.full((3,), 3.0))]
    runs += [adding(third[:3], third[3:]), adding(third[::2], third[1::2])]
    assert len({run.recording.source for run in runs}) == 1
    assert [run(torch.ones(3))[0].tolist() for run in runs] == [[4] * 3, [33] * 3, [2] * 3, [6, 3, 2]]
    assert [first.tolist(), second.tolist(), third.tolist()] == [[2] * 3, [11] * 3, [3, 2, 3, 1, 2, 1]]
