"""A cloud for Ray's autoscaler, whose nodes are processes here, and whose first of each type is slow to come."""

import time

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.tags import TAG_RAY_USER_NODE_TYPE


class SlowCloud(FakeMultiNodeProvider):
    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self.due = {}

    def create_node_with_resources_and_labels(self, node_config, tags, *more):
        due = self.due.setdefault(tags[TAG_RAY_USER_NODE_TYPE], time.monotonic() + node_config["delay"])
        time.sleep(max(0, due - time.monotonic()))
        super().create_node_with_resources_and_labels(node_config, tags, *more)
