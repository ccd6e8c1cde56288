"""Finite MDPs in NumPy: exact solvers, tabular learners, occupancy representations, and planning with them."""

from habitus.tabular._composition import Foraged, gpe, gpi, q_lambda_learning
from habitus.tabular._diminishing import Depletion, Diminishing, replenishing_representation
from habitus.tabular._grids import FOUR_ROOMS, Grid
from habitus.tabular._mdp import Mdp, MdpEnv
from habitus.tabular._planning import Plan, plan, plan_tour
from habitus.tabular._problems import river_swim, six_arms
from habitus.tabular._representations import (
    first_occupancy_representation,
    lambda_representation,
    nth_occupancy_representation,
    successor_representation,
    update_representation,
)
from habitus.tabular._sampling import Bonus, Learned, monte_carlo, q_learning, sarsa, td0
from habitus.tabular._solvers import Solution, action_values, evaluate_policy, policy_iteration, value_iteration

__all__ = [
    "FOUR_ROOMS",
    "Bonus",
    "Depletion",
    "Diminishing",
    "Foraged",
    "Grid",
    "Learned",
    "Mdp",
    "MdpEnv",
    "Plan",
    "Solution",
    "action_values",
    "evaluate_policy",
    "first_occupancy_representation",
    "gpe",
    "gpi",
    "lambda_representation",
    "monte_carlo",
    "nth_occupancy_representation",
    "plan",
    "plan_tour",
    "policy_iteration",
    "q_lambda_learning",
    "q_learning",
    "replenishing_representation",
    "river_swim",
    "sarsa",
    "six_arms",
    "successor_representation",
    "td0",
    "update_representation",
    "value_iteration",
]
