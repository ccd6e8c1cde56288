"""Environments: finding them by id, describing their spaces and stepping them."""

import gymnasium

gymnasium.register("habitus/FourRooms-v0", "habitus.tasks.four_rooms:FourRooms", max_episode_steps=100)
gymnasium.register("habitus/Tree-v0", "habitus.tasks.tree:Tree")
