# Each job of a sweep on one GPU of a Slurm cluster.
defaults:
  - submitit_slurm
name: asrkit
gpus_per_node: 1
cpus_per_task: 8
mem_gb: 32
# A job that reaches its time limit goes back into the queue, and then resumes from its checkpoint.
timeout_min: 240
max_num_timeout: 50
additional_parameters:
  requeue: true  # some clusters allow it only to jobs that ask
