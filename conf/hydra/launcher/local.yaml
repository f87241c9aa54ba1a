# All jobs of a sweep at once on this machine, through submitit.
defaults:
  - submitit_local
# A year. With submitit's own hour, and its three restarts, a job would be given up after four hours.
timeout_min: 525600
