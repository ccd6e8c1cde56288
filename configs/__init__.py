"""The presets, and the upgrade of configs that earlier releases stored. It imports nothing else of habitus."""
