executor: slurm
# Jobs in the queue at once.
jobs: 200
# Seconds that another node's files may take to appear.
latency-wait: 60

# Where your cluster needs them:
# default-resources:
#   slurm_account: my-lab
#   slurm_partition: cpu
