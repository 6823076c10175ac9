"""Trains the sample detector on a CPU and writes weights/digits.weights."""

import argparse
import itertools
import math
import random
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, one_hot

from cfg.generate import digits

from .model import Model
from .pictures import Label, draw_picture

# Picture size and count. Small pictures hold more digits for the work; full-size ones fill SPP's windows.
BATCH_SHAPES = (((128, 128), 24), ((192, 160), 12), ((384, 288), 4))
STRIDES = (16, 8)  # of the two heads


class Batch(NamedTuple):
    pixels: Tensor  # (N, H, W, 3) bytes
    targets: list[Tensor]  # per head, (N, anchors, H, W, 6)


def make_target(labels: list[Label], size: tuple[int, int], head: dict[str, Any], stride: int) -> Tensor:
    """(anchors, H, W, 6): centre from the cell's corner, log size over the anchor's, presence, digit."""
    anchors = np.reshape(head["anchors"], (-1, 2))[list(head["mask"])]
    target = np.zeros((len(anchors), size[1] // stride, size[0] // stride, 6), np.float32)
    for digit, (left, top, right, bottom) in labels:
        x, y = (left + right) / 2 / stride, (top + bottom) / 2 / stride
        for slot, log_size in enumerate(np.log((right - left, bottom - top) / anchors)):
            if abs(log_size[1]) > math.log(1.6):
                continue
            # scale_x_y=2 lets the cells above and below reach the centre too. Those beside it may hold the next digit.
            for row in {int(y), int(y - 0.5), min(int(y + 0.5), target.shape[1] - 1)}:
                target[slot, row, int(x)] = (x - int(x), y - row, *log_size, 1, digit)
    return torch.from_numpy(target)


def make_batches(count: int, heads: list[dict[str, Any]]) -> list[Batch]:
    seeds = itertools.count()
    batches = []
    for size, length in itertools.islice(itertools.cycle(BATCH_SHAPES), count):
        pictures, labels = zip(*(draw_picture(next(seeds), size) for _ in range(length)), strict=True)
        targets = [
            torch.stack([make_target(one, size, head, stride) for one in labels])
            for head, stride in zip(heads, STRIDES, strict=True)
        ]
        batches.append(Batch(torch.from_numpy(np.stack(pictures)), targets))
    return batches


def augment(pixels: Tensor) -> Tensor:
    """(N, 3, H, W) floats with the colours shuffled, perhaps inverted, faded and made noisy."""
    x = pixels[..., torch.randperm(3)].permute(0, 3, 1, 2) / 255
    contrast = torch.empty(len(x), 1, 1, 1).uniform_(0.6, 1.3) * random.choice((-1, 1))
    noise = torch.randn_like(x[:1]) * random.uniform(0, 0.04)
    return ((x - 0.5) * contrast + 0.5 + noise).clamp_(0, 1).contiguous(memory_format=torch.channels_last)


def head_loss(output: Tensor, target: Tensor) -> Tensor:
    present = target[..., 4] > 0
    found, wanted = output[present], target[present]
    centre = 2 * found[:, :2].sigmoid() - 0.5
    box = l1_loss(torch.cat([centre, found[:, 2:4]], dim=1), wanted[:, :4], reduction="sum")
    objectness = binary_cross_entropy_with_logits(output[..., 4], target[..., 4], reduction="sum")
    classes = binary_cross_entropy_with_logits(found[:, 5:], one_hot(wanted[:, 5].long(), 10).float(), reduction="sum")
    return (2 * box + objectness + classes) / max(len(found), 1)


def train(steps: int, batch_count: int, output: Path) -> None:
    random.seed(0)
    torch.manual_seed(0)
    net = digits()
    model = Model(net).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batches = make_batches(batch_count, [options for section, options in net.layers if section == "yolo"])
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=6e-3, total_steps=steps, pct_start=0.1)
    seen = 0
    for step, batch in enumerate(random.choices(batches, k=steps)):
        loss = torch.stack(list(map(head_loss, model(augment(batch.pixels)), batch.targets))).sum()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimiser.step()
        schedule.step()
        seen += len(batch.pixels)
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.2f}", flush=True)
    model.save_weights(output, seen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8000)
    parser.add_argument("--batches", type=int, default=1800, help="how many to draw before training")
    parser.add_argument("--output", type=Path, default=Path("weights/digits.weights"))
    arguments = parser.parse_args()
    train(arguments.steps, arguments.batches, arguments.output)
