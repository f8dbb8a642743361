"""Writes seeded region files, with what Shapely says lies in them, on a slide whose tissue has gaps."""

import json
import sys
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry import mapping

WIDTH, HEIGHT, CELL = 2000, 1500, 70.4
ROUNDS = 120


def patch_map(rng):
    """Patches touch at their corners, and enclose holes that touch the outline."""
    side = round(rng.uniform(60, 200), 2)
    marked = rng.random((int(WIDTH / side) + 1, int(HEIGHT / side) + 1)) < rng.uniform(0.3, 0.85)
    corners = np.round(np.hstack([np.argwhere(marked), np.argwhere(marked) + 1]) * side, 2)
    return shapely.union_all(shapely.box(*corners.T))


def blob(rng, radius):
    """A star-shaped outline, which may reach beyond the slide."""
    angles = np.linspace(0, 2 * np.pi, rng.integers(5, 60), endpoint=False)
    lengths = radius * rng.uniform(0.4, 1, (len(angles), 1))
    centre = rng.uniform(0, (WIDTH, HEIGHT))
    return shapely.Polygon(centre + lengths * np.column_stack([np.cos(angles), np.sin(angles)]))


def holed(rng):
    """An outline with holes, one of which touches it at a corner."""
    outline = blob(rng, 700)
    corner = np.array(outline.exterior.coords[0])
    wedge = shapely.Polygon([corner, corner + (-200, -4), corner + (-200, 4)])
    return outline.difference(shapely.union_all([wedge, *(blob(rng, 120) for _ in range(12))]))


def feature(geometry, name):
    properties = {"objectType": "annotation", "classification": {"name": name}}
    return {"type": "Feature", "geometry": mapping(geometry), "properties": properties}


def case(rng, kind):
    tumours = [holed(rng) for _ in range(3)] if kind == 2 else list(shapely.get_parts(patch_map(rng)))
    exclusions = [blob(rng, rng.uniform(10, 400)) for _ in range(6 * (kind > 0))]
    # An outline that lies in an exclusion is an island, which has rules of its own.
    parts = shapely.get_parts(tumours)
    exclusions = [one for one in exclusions if (shapely.area(one & parts) < 0.8 * shapely.area(parts)).all()]
    features = [feature(one, "Tumor") for one in tumours]
    features += [feature(one, rng.choice(["Ignore*", "Necrosis", "Stroma"])) for one in exclusions]
    rng.shuffle(features)
    return features, shapely.union_all(tumours).difference(shapely.union_all(exclusions))


def write(folder):
    rng = np.random.default_rng(0)
    columns, rows = int(np.ceil(WIDTH / CELL)), int(np.ceil(HEIGHT / CELL))
    # The right third is glass. Points are drawn at least a cell from it, where the tissue alone decides nothing.
    tissue_columns = columns * 2 // 3
    tissue = shapely.box(0, 0, tissue_columns * CELL, HEIGHT)
    cases = []
    for index in range(ROUNDS):
        features, region = case(rng, index % 3)
        (folder / f"{index}.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        points = shapely.points(rng.integers(0, (WIDTH, HEIGHT), (1500, 2)))
        is_clear = ~shapely.dwithin(region.boundary, points, 0.01) & (
            abs(shapely.get_x(points) - tissue.bounds[2]) > CELL
        )
        points = points[is_clear]
        counted = region & tissue
        inside = shapely.contains(region, points) & shapely.covers(tissue, points)
        cases.append(
            {"area": counted.area, "points": shapely.get_coordinates(points).tolist(), "inside": inside.tolist()}
        )
    slide = {"size": [WIDTH, HEIGHT], "cell": CELL, "cells": [columns, rows], "tissue_columns": tissue_columns}
    print(json.dumps({**slide, "cases": cases}))


def check(folder):
    """Prints the area of each file of rings that whyslide wrote, and fails if a polygon is not valid."""
    areas = []
    for index in range(ROUNDS):
        polygons = json.loads((folder / f"{index}.rings.json").read_text())
        whole = shapely.MultiPolygon([shapely.Polygon(rings[0], rings[1:]) for rings in polygons])
        assert whole.is_valid, f"{index}: {shapely.is_valid_reason(whole)}"
        areas.append(whole.area)
    print(json.dumps(areas))


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
