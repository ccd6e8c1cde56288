# A cluster on AWS, for `ray up` from the root of the checkout. docs/deploy.md has the commands, the first of
# which replaces IMAGE_ID with the region's Ubuntu 24.04 image that has NVIDIA's driver. On the head, train with:
#
#   habitus train walker-thesis actors.count=auto actors.max=16 actors.resources.spot=1 \
#     replay.resources.steady=1 learners.device=cuda learners.threads=2 learners.resources.steady=1 \
#     cluster.wait_seconds=1800 --out runs/walker --address auto
cluster_name: habitus
auth_mode: token
max_workers: 3
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # The coordinator and the run's directory.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: IMAGE_ID
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]
  # The learner, the shards and the evaluator. To lose one costs updates or replay, so this is not a spot node.
  learner:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 8, GPU: 1, steady: 100}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: IMAGE_ID
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}]
  actor:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 8, spot: 8}
    node_config:
      InstanceType: c6i.2xlarge
      ImageId: IMAGE_ID
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}]

file_mounts:
  ~/checkout: .
rsync_exclude: ["**/.git"]
rsync_filter: [.gitignore]

setup_commands:
  # A new machine's own updates hold apt's lock for a while.
  - sudo apt-get update; sudo apt-get -o DPkg::Lock::Timeout=600 install --yes python3-venv tmux
  - /usr/bin/python3 -m venv ~/venv
  - grep -qF '. ~/venv/bin/activate' ~/.bashrc || echo '. ~/venv/bin/activate' >> ~/.bashrc
  - ~/venv/bin/pip install torch==2.13.0 'ray[default]==2.61.0' ~/checkout
head_setup_commands:
  - ~/venv/bin/pip install boto3

# `ray up` runs these again on a cluster that is up, so each first ends the Ray on its own machine.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_USAGE_STATS_ENABLED=0
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
