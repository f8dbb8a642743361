"""Runs the main job with an installed program, in an empty folder, and fails unless it finds mitoses.

python .ci/main_job.py PROGRAM [--with-openslide]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

program = Path(shutil.which(sys.argv[1]) or sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder:
    for line in ("demo -o demo", "mitosis detect demo/painted.png --mpp 0.25 -o results", "cohort workflow cohort"):
        subprocess.run([program, *line.split()], cwd=folder, check=True)
    found = json.loads(Path(folder, "results/painted/mitoses.json").read_text(encoding="utf-8"))
    assert found["hotspot"]["count"] > 0 and found["figures"][0]["prototypes"], "no mitosis was found and explained"

    # OpenSlide refuses this file if it was loaded, which is another message than that it was not.
    if "--with-openslide" in sys.argv:
        Path(folder, "empty.ndpi").write_text("no slide")
        refusal = subprocess.run([program, "info", "empty.ndpi"], cwd=folder, capture_output=True).stderr
        assert b"OpenSlide does not know this file" in refusal, refusal
