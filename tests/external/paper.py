"""Makes the inputs of the tests of the paper's protocol, and what pycocotools says of one."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image


def midogpp(data, folder):
    """The real annotations, laid out as published. Each image is glass, but for one tile of real tissue."""
    source = data / "formats/annotations/midogpp"
    for name, place in [("MIDOG++.json", "databases"), ("datasets_xvalidation.csv", ".")]:
        (folder / place).mkdir(exist_ok=True)
        shutil.copy(source / name, folder / place)
    (folder / "images").mkdir()
    tissue, made = np.array(Image.open(data / "mitosis/atypia14/images/H03_00Aa.jpg"))[:256, :256], {}
    for image in json.loads((source / "MIDOG++.json").read_text())["images"]:
        if 151 <= image["id"] <= 200:
            continue
        path, shape = folder / "images" / image["file_name"], (image["height"], image["width"], 3)
        if shape in made:
            os.link(made[shape], path)
        else:
            tiles = [tissue] + [None] * (-(-shape[0] // 256) * -(-shape[1] // 256) - 1)
            tifffile.imwrite(
                path, iter(tiles), shape=shape, dtype="uint8", tile=(256, 256), compression="zlib", photometric="rgb"
            )
            made[shape] = path


def precision(folder):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    rng, images, truth, found = np.random.default_rng(0), [], [], []
    for image in range(40):
        marks = [[*rng.uniform(0, 200, 2), 50, 50] for _ in range(rng.integers(0, 6))]
        boxes = [np.add(mark, rng.normal(0, 4, 4)).tolist() for mark in marks for _ in range(rng.integers(0, 3))]
        scores = [*rng.uniform(0.3, 1, len(boxes)), *rng.uniform(0, 0.8, 2)]
        boxes += [[*rng.uniform(0, 200, 2), 45, 55] for _ in range(2)]
        images.append([marks, list(zip(boxes, scores, strict=True))])
        shared = {"image_id": image, "category_id": 1}
        truth += [shared | {"bbox": mark, "area": 2500, "iscrowd": 0} for mark in marks]
        found += [shared | {"bbox": box, "score": score} for box, score in zip(boxes, scores, strict=True)]
    with contextlib.redirect_stdout(sys.stderr):
        coco = COCO()
        annotations = [mark | {"id": index + 1} for index, mark in enumerate(truth)]
        coco.dataset = {
            "info": {},
            "images": [{"id": image} for image in range(40)],
            "categories": [{"id": 1}],
            "annotations": annotations,
        }
        coco.createIndex()
        scoring = COCOeval(coco, coco.loadRes(found), "bbox")
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    (folder / "boxes.json").write_text(json.dumps([scoring.stats[0], images]))


def saved(folder):
    """One network, in the ways that people save it."""
    import torch
    from safetensors.torch import save_file
    from torchvision.models import detection

    fresh = {"weights": None, "weights_backbone": None, "num_classes": 2}
    model = detection.fasterrcnn_resnet50_fpn(**fresh).half().float()
    state, sgd = model.state_dict(), torch.optim.SGD(model.rpn.parameters(), lr=0, momentum=0.9)
    sum(parameter.sum() for parameter in model.rpn.parameters()).backward()
    sgd.step()
    save_file(state, folder / "plain.safetensors")
    torch.save(state, folder / "legacy.pth", _use_new_zipfile_serialization=False)
    torch.save({"epoch": 3, "model_state_dict": state, "optimizer": sgd.state_dict()}, folder / "checkpoint.pth")
    torch.save(model, folder / "whole.pth")
    torch.save(model.half().to(memory_format=torch.channels_last).state_dict(), folder / "half.pth")
    torch.save(detection.fasterrcnn_resnet50_fpn_v2(**fresh).half().state_dict(), folder / "v2.pth")


globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
