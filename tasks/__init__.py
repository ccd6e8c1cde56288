"""Environments: finding them by id, describing their spaces and stepping them."""
