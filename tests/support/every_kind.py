"""Tiny runs, which between them have every kind."""

from riddles import Console, GatedDials, riddle
from runs import grid, reach, small, toy

from habitus.orchestration.config.schema import ROLES

CONTINUOUS = [reach("west", -0.5, 0), reach("east", 0.5, 0)]
DISCRETE = [grid("GS.", "west", step_reward=-0.1), grid(".SG", "east", step_reward=-0.1)]
TINY = {"hidden": [4], "batch_size": 8}
DISTILLED = {"final_states": 20, "final_updates": 6, "batch_size": 8}
ROUNDS = {"batch_size": 2, "unroll": 3}
LASTING = {"reset": False}
METHODS = [role for role in ROLES if role != "boundaries"]
NEVER_RECORDED = {"prognosticator", "maml"}
PLANS = {"horizon": 2, "candidates": 4, "elites": 1, "rounds": 1}
ENCODINGS = {"width": 2, "pairs": 3, "functions": 2, "encoder_updates": 4, "policy_updates": 4, "learning_rate": 1e-4}
IN_PLACE_OF_ENTROPY = {"rule": "learned", "in_return": True, "replaces_entropy": True}
CASES = {
    "hypercrl, none, none, none": (
        CONTINUOUS,
        {"warmup_steps": 100, "updates_per_step": 1.5, "planner": PLANS},
        {},
        {},
        {},
    ),
    "sac, none, reward_encodings, none": (CONTINUOUS, {}, {}, TINY | ENCODINGS, {}),
    "sac, mdlc, lambda_features, rehearsal": (
        CONTINUOUS,
        {},
        {**DISTILLED, "kl": {"rule": "learned"}, "sample_weights": True, "distill_after": 0.5},
        {**TINY, "bonus": 0.1, "features": {"kind": "laplacian", "count": 3, "hidden": [4]}},
        {"batch_size": 8},
    ),
    "sac, vdo, forward_backward, ewc": (
        DISCRETE,
        {},
        {},
        {**TINY, "decay": "learned", "width": 2},
        {"fisher_batches": 2},
    ),
    "sac, distral, lambda_features, hippo": (
        CONTINUOUS,
        {"n_step": 1},
        {"batch_size": 8},
        {**TINY, "decay": "bandit", "corrects": True},
        {"batch_size": 8, "coefficients": 2},
    ),
    "sac, tvpo, lambda_features, none": (
        CONTINUOUS,
        {},
        DISTILLED,
        {**TINY, "features": {"kind": "rbf", "count": 4}, "compose": {"enabled": True, "final_updates": 2}},
        {},
    ),
    "sac, rpo, lambda_sac, none": (CONTINUOUS, {"n_step": 1}, DISTILLED | {"kl": IN_PLACE_OF_ENTROPY}, {}, {}),
    "dqn, none, shared_features, none": (DISCRETE, {}, {}, {"batch_size": 8}, {}),
    "impala, mdlc, lambda_head, none": (
        DISCRETE,
        ROUNDS | {"lstm_size": 3, "ponder": {"passes": 2}},
        DISTILLED | {"hold_weights": True, "sample_weights": True},
        {},
        {},
    ),
    "ddpg, rpo, none, progressive": (CONTINUOUS, {}, DISTILLED, {}, {}),
    "ddpg, manual_ia, lambda_features, hippo": (
        CONTINUOUS,
        LASTING,
        DISTILLED,
        {**TINY, "bonus": 0.1},
        {"use": "transitions", "coefficients": 2},
    ),
    "dqn, none, lambda_features, clear": (DISCRETE, LASTING, {}, {**TINY, "bonus": 0.1}, {"bytes": 10_000}),
    "ppo, mdlc, none, none": (
        CONTINUOUS,
        ROUNDS | {"epochs": 2, "minibatches": 2, "value_clip": 0.1},
        DISTILLED,
        {},
        {},
    ),
    "ppo, none, none, ewc": (
        DISCRETE,
        ROUNDS | LASTING | {"epochs": 1, "minibatches": 2, "critic_network": {"activation": "tanh"}},
        {},
        {},
        {"fisher_batches": 2},
    ),
    "impala, rpo, none, none": (DISCRETE, ROUNDS | {"lstm_size": 3, "synchronous": True}, DISTILLED, {}, {}),
    "impala, none, none, clear": (DISCRETE, ROUNDS | LASTING | {"lstm_size": 3}, {}, {}, {"bytes": 10_000}),
    "sac, rpo, none, distillation": (CONTINUOUS, {"reset": "auto"}, DISTILLED, {}, TINY | {"final_updates": 6}),
    # Old heads start at the minimum of their loss, where a Gaussian's KL, or large steps, would magnify any rounding.
    "sac, none, none, clonex": (DISCRETE, LASTING | {"learning_rate": 1e-4}, {}, {}, {"batch_size": 8}),
    "sac, none, none, packnet": (CONTINUOUS, LASTING, {}, {}, {"batch_size": 8, "final_updates": 6}),
    "dqn, none, none, rehearsal": (DISCRETE, LASTING, {}, {}, {"batch_size": 8}),
}
TUNED = {"optimiser": {"kind": "adamw", "weight_decay": 0.1, "schedule": "cosine"}, "max_gradient_norm": 0.1}
PLASTIC = ["l2_init", "weight_projection", {"kind": "shrink_and_perturb", "every": 5}]
WITH_ADDONS = {
    "built-in networks": (TUNED | {"network": "residual"}, [*PLASTIC, {"kind": "redo", "every": 7, "threshold": 0.5}]),
    "a user's networks": ({"network": "user_methods:Gated"}, PLASTIC),
    "a user's control": (
        {"kind": "td3:Td3"},
        ["curiosity:Curiosity", {"kind": "critic_reset:CriticReset", "every": 9}],
    ),
}
CNN = {"hidden": [4], "batch_size": 2, "updates_per_step": 0.05}
OTHERS = {
    "prognosticator": small((DISCRETE[0], 120), control={"kind": "prognosticator", "every": 40, "gradient_steps": 2}),
    "maml": small((CONTINUOUS, 400), control={"kind": "maml", "batch_size": 2, "hidden": [4]}),
    "priorities": small((DISCRETE, 120), control=TINY | {"kind": "dqn", "priorities": {"exponent": 0.6}}),
    "history": small((CONTINUOUS, 120), control=TINY, history={"steps": 2, "size": 2}),
    "masks": small(([riddle(Console), riddle(GatedDials)], 120), control={"kind": "ppo", "hidden": [4], **ROUNDS}),
    "a new control that a part fills": small(
        *((task, 40) for task in CONTINUOUS), control=TINY, retention={"kind": "packnet", "final_updates": 2}
    ),
    "pixels": small((toy("Pixels"), 60), control=CNN),
    **{
        name: small(*((task, 120) for task in CONTINUOUS), control=TINY | control, addons=addons)
        for name, (control, addons) in WITH_ADDONS.items()
    },
}


def config_of(case):
    if case in OTHERS:
        return OTHERS[case]
    tasks, control, *others = CASES[case]
    sections = zip(METHODS, case.split(", "), [TINY | control, *others], strict=True)
    return small(*((task, 120) for task in tasks), **{role: {"kind": kind, **own} for role, kind, own in sections})
