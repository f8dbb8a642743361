"""Writes a state dict, and what torchvision computes with it: reference.py DATA BACKBONE FOLDER TILE INPUT CLASSES"""

import sys
from pathlib import Path

import faster_rcnn
import torch
from safetensors.torch import save_file

data, backbone, folder = map(Path, sys.argv[1:4])
tile, input_size, classes = map(int, sys.argv[4:])
wanted = classes - 1
torch.manual_seed(0)
model = faster_rcnn.network(backbone, input_size, classes)
# Fresh heads say nearly the same of every box. These spread the scores, and move and resize the boxes.
with torch.no_grad():
    for layer in (model.rpn.head.cls_logits, model.rpn.head.bbox_pred, *model.roi_heads.box_predictor.children()):
        layer.weight *= 4
torch.save(model.state_dict(), folder / "weights.pth")
tiles, boxes = faster_rcnn.real_tiles(data, tile)
found = {"pixels": tiles, "truth.0": boxes[0], "truth.1": boxes[1]}

seen = {}
hook = model.roi_heads.box_head.register_forward_hook(lambda _, given, features: seen.update(features=features))
for index, image in enumerate(faster_rcnn.scaled(tiles)):
    with torch.no_grad():
        [result] = model([image])
        odds = model.roi_heads.box_predictor(seen["features"])[0].softmax(1)[:, wanted]
    kept = result["labels"] == wanted
    # torchvision does not say which proposal a detection came from, but its score does.
    rows = (result["scores"][kept, None] - odds).abs().argmin(1)
    parts = [result["boxes"][kept], result["scores"][kept, None], seen["features"][rows]]
    found[f"detections.{index}"] = torch.cat(parts, dim=1)
hook.remove()

torch.randperm = lambda count, **_: torch.arange(count)
optimiser = faster_rcnn.sgd(model.train())
for step in range(2):
    optimiser.zero_grad()
    losses = model(faster_rcnn.scaled(tiles), faster_rcnn.targets(boxes, wanted))
    sum(losses.values()).backward()
    optimiser.step()
    names = ("loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg")
    found[f"losses.{step}"] = torch.stack([losses[name] for name in names]).detach()
    if step == 0:
        found |= {f"gradient.{name}": p.grad.clone() for name, p in model.named_parameters() if p.requires_grad}
save_file({name: value.contiguous() for name, value in found.items()}, folder / "found.safetensors")
