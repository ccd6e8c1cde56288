"""Hosts the roles, in this thread or on Ray, and keeps track of the calls to them.

It imports nothing else of `orchestration`, and nothing else imports Ray.
"""
