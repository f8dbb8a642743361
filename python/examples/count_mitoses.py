"""Counts the mitoses on a slide, looks at the hotspot, and leaves results for review.

    python count_mitoses.py [SLIDE] [--mpp 0.25] [-o results]

Without a slide it paints one. In a notebook, `slide`, `count` and `count.report()` each show as a picture.
"""

import argparse

import whyslide

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("slide", nargs="?")
parser.add_argument("--mpp", type=float, help="microns per pixel, if the file does not state it")
parser.add_argument("-o", "--output", default="results")
arguments = parser.parse_args()

if arguments.slide:
    slide = whyslide.Slide(arguments.slide, arguments.mpp)
else:
    painting = whyslide.paint(2000, 1500)
    slide = whyslide.Slide(painting.image, painting.mpp)
print(slide)

count = whyslide.Detector().detect(slide)
hotspot = count.hotspot
print(f"{count.mitoses} mitoses in {count.tissue_mm2:.2f} mm² of tissue")
print(f"{hotspot.count} of them in the hotspot, which holds {hotspot.tissue_mm2:.2f} mm² of tissue")

# The candidates on either side of the threshold are the ones most worth a look.
figures = count.to_pandas(borderline=True)
print(figures.iloc[max(count.mitoses - 3, 0) : count.mitoses + 3])

crops = [slide.read(x - 32, y - 32, 64, 64) for x, y in count.points[count.accepted]]
print(f"{len(crops)} crops of 64 × 64 px are ready for a model of your own")

print(f"Report: {count.save(arguments.output)}")
print(f"To review the calls: whyslide view {arguments.output}")
