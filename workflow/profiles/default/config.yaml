# Snakemake applies this by itself.
retries: 2
keep-going: true
rerun-incomplete: true
# Each output is named after all that it depends on.
rerun-triggers: mtime
# The optimal scheduler takes minutes over thousands of jobs that are all alike.
scheduler: greedy
