# A Ray cluster on AWS: `ray up cluster.yaml`. Fill in both ImageIds first; see docs/cluster.md.
cluster_name: cage-ray
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu
auth_mode: token

docker:
  image: rayproject/ray:2.61.0-py314-cu130
  container_name: ray

head_node_type: head
available_node_types:
  head:
    # On demand. With no CPU to offer, it runs drivers and never a model.
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: ami-FILL-IN
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}}
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      ImageId: ami-FILL-IN
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}
      # The launcher makes this profile, which reaches S3, and would give it to the head alone.
      IamInstanceProfile: {Name: ray-autoscaler-v1}

file_mounts:
  ~/cage-ray/cage_ray: ./cage_ray
  ~/cage-ray/pyproject.toml: ./pyproject.toml
  ~/cage-ray/constraints.txt: ./constraints.txt
  ~/cage-ray/README.md: ./README.md
setup_commands:
  - pip install --constraint ~/cage-ray/constraints.txt ~/cage-ray boto3
head_setup_commands: []

# The dashboard is reached through SSH, with `ray dashboard cluster.yaml`.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
