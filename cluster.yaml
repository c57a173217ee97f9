# AWS: a small on-demand head that runs no trials, and spot GPU workers that scale from zero.
# Create the stack in cluster/aws.yaml first, then run `ray up cluster.yaml` from this folder.
# docs/cluster.md has the steps and the costs.
cluster_name: qasearch
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false  # terminate idle nodes; stopped ones would still pay for their disks
  security_group: {GroupName: qasearch}

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.large
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      IamInstanceProfile: {Name: qasearch-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}  # Ray reads the CPUs and GPUs from the instance type
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      IamInstanceProfile: {Name: qasearch-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}

file_mounts:
  ~/.qasearch/source/qa_models: qa_models
  ~/.qasearch/source/search: search
  ~/.qasearch/source/spaces: spaces
  ~/.qasearch/source/cluster: cluster
  ~/.qasearch/source/pyproject.toml: pyproject.toml
  ~/.qasearch/source/constraints.txt: constraints.txt
  ~/.qasearch/source/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - bash ~/.qasearch/source/cluster/install.sh
  - grep -qs qasearch/venv ~/.bashrc || echo 'export PATH=~/.qasearch/venv/bin:$PATH RAY_ADDRESS=auto' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; ray start --head --port=6379 --num-cpus=0
    --dashboard-host=127.0.0.1 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n "$(ulimit -Hn)"; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
