# A table with the column slide, and optionally mpp and region. Its paths start from its own folder.
samples: samples.csv

# As the options of `whyslide mitosis detect`; null leaves the default.
model: null
prototypes: null
threshold: null
area: null
region_class: []
exclude_class: []
mpp: null
seed: 0

# It must be found on the cluster's nodes too.
program: whyslide
# Cores for each slide.
threads: 2

# What a job asks for; each retry doubles it. These are measured with the starter model, and logs/ has each job's use.
requests:
  # About 1.4 on a processor with VNNI, and up to 1.8 times that without.
  core_seconds_per_mm2: 2.0
  # The processor needs 0.2, and the rest is for reading the results back.
  explain_seconds_per_slide: 0.3
  start_minutes: 3
  time_margin: 3
  # With Snakemake's own two processes.
  base_mb: 500
  mb_per_thread: 120
  mb_per_flat_megapixel: 3
  memory_margin: 1.5
