"""Environments: finding them by id, describing their spaces and stepping them."""

import gymnasium

gymnasium.register("habitus/FourRooms-v0", "habitus.tasks.four_rooms:FourRooms", max_episode_steps=100)
gymnasium.register("habitus/Tree-v0", "habitus.tasks.tree:Tree")
gymnasium.register("habitus/Grid-v0", "habitus.tasks.finite:grid", max_episode_steps=100)
gymnasium.register("habitus/RiverSwim-v0", "habitus.tasks.finite:river_swim", max_episode_steps=5000)
gymnasium.register("habitus/SixArms-v0", "habitus.tasks.finite:six_arms", max_episode_steps=5000)
gymnasium.register("habitus/DeepSea-v0", "habitus.tasks.finite:DeepSea")
gymnasium.register("habitus/Reach-v0", "habitus.tasks.reach:Reach", max_episode_steps=50)
