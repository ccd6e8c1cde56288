"""One of two learners, for a process of its own."""

from agents import BATCH, learn, new_agent, tensors

from habitus.learners.engine.group import Group


def learn_on_half(rank, meeting, results):
    group = Group(rank, 2)
    if rank == 0:
        meeting.put(point := group.listen("127.0.0.1"))
    group.join("127.0.0.1", meeting.get() if rank else point, timeout=60)
    agent = new_agent(group)
    learn(agent, seed=1, rows=slice(rank * BATCH // 2, (rank + 1) * BATCH // 2))
    results.put({name: value.numpy() for name, value in tensors(agent).items()})
