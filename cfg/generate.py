"""The architectures in this folder. `python -m cfg.generate` rewrites their cfgs.

Layers are numbered as in Darknet's own cfgs, so the published weights fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .writer import Net, Value

VOC_CLASSES, COCO_CLASSES, IMAGENET_CLASSES = 20, 80, 1000
DIOU_NMS: dict[str, Value] = {"nms_kind": "greedynms", "beta_nms": 0.6}

# Width, height, width, height...: in grid cells for YOLOv2, in input pixels after it.
V2_ANCHORS = (0.57273, 0.677385, 1.87446, 2.06253, 3.33843, 5.47434, 7.88282, 3.52778, 9.77052, 9.16828)
V3_ANCHORS = (10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326)
V4_ANCHORS = (12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401)
TINY_ANCHORS = (10, 14, 23, 27, 37, 58, 81, 82, 135, 169, 344, 319)
DIGIT_ANCHORS = (11, 18, 18, 27, 27, 41, 42, 62)

DARKNET53_STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))  # filters, residual blocks


# Blocks


def alternate(net: Net, narrow: int, count: int) -> int:
    """`count` convolutions: a 1x1 with `narrow` filters, a 3x3 with twice as many, and so on."""
    for index in range(count):
        net.conv(*((2 * narrow, 3) if index % 2 else (narrow, 1)))
    return net.last


def residuals(net: Net, narrow: int, filters: int, count: int) -> int:
    for _ in range(count):
        start = net.last
        net.conv(narrow, 1)
        net.conv(filters, 3)
        net.combine("shortcut", start)
    return net.last


def csp_stage(net: Net, filters: int, blocks: int, branch: int) -> int:
    """Halves the size, then sends one of two branches through the residual blocks."""
    start = net.conv(filters, 3, stride=2)
    bypass = net.conv(branch, 1)
    net.route(start)
    net.conv(branch, 1)
    residuals(net, filters // 2, branch, blocks)
    net.route(net.conv(branch, 1), bypass)
    return net.conv(filters, 1)


def tiny_csp_stage(net: Net, filters: int) -> int:
    """Works on half the channels, then halves the size. Returns the layer that a neck taps."""
    start = net.conv(filters, 3)
    net.route(start, groups=2, group_id=1)
    first = net.conv(filters // 2, 3)
    net.route(net.conv(filters // 2, 3), first)
    merged = net.conv(filters, 1)
    net.route(start, merged)
    net.maxpool()
    return merged


def spp(net: Net) -> int:
    """Spatial pyramid pooling: the last layer beside its maxima over three windows."""
    start = net.last
    pools = [net.maxpool(5, stride=1)]
    for size in (9, 13):
        net.route(start)
        pools.append(net.maxpool(size, stride=1))
    return net.route(*reversed(pools), start)


def sam(net: Net, filters: int) -> int:
    """Spatial attention: the last layer times a gate computed from it."""
    start = net.last
    net.conv(filters, 1, activation="logistic")
    return net.combine("sam", start)


def top_down(net: Net, coarse: int, fine: int, filters: int) -> int:
    """A feature pyramid's step: narrows and enlarges `coarse`, and sets `fine` beside it."""
    net.route(coarse)
    net.conv(filters, 1)
    return net.route(net.upsample(), fine)


# Backbones. Each returns the outputs of its stages, finest first.


def tiny_backbone(net: Net, last_pool_stride: int) -> list[int]:
    stages = []
    for filters in (16, 32, 64, 128, 256, 512):
        stages.append(net.conv(filters, 3))
        net.maxpool(stride=last_pool_stride if filters == 512 else 2)
    return [*stages, net.conv(1024, 3)]


def darknet19_backbone(net: Net) -> list[int]:
    stages = [net.conv(32, 3)]
    for filters, bottlenecks in ((64, 0), (128, 1), (256, 1), (512, 2), (1024, 2)):
        net.maxpool()
        net.conv(filters, 3)
        stages.append(alternate(net, filters // 2, 2 * bottlenecks))
    return stages


def darknet53_backbone(net: Net) -> list[int]:
    stages = [net.conv(32, 3)]
    for filters, blocks in DARKNET53_STAGES:
        net.conv(filters, 3, stride=2)
        stages.append(residuals(net, filters // 2, filters, blocks))
    return stages


def csp_darknet53_backbone(net: Net) -> list[int]:
    stages = [net.conv(32, 3)]
    for filters, blocks in DARKNET53_STAGES:
        stages.append(csp_stage(net, filters, blocks, branch=max(filters // 2, 64)))
    return stages


# Heads


def detection_head(net: Net, boxes: int, side: int = 7) -> None:
    net.add("connected", output=side * side * (5 * boxes + VOC_CLASSES), activation="linear")
    net.add("detection", classes=VOC_CLASSES, coords=4, side=side, num=boxes, sqrt=1)


def region_head(net: Net, filters: int) -> None:
    boxes = len(V2_ANCHORS) // 2
    net.conv(filters, 3)
    net.linear(boxes * (5 + COCO_CLASSES))
    net.add("region", anchors=V2_ANCHORS, classes=COCO_CLASSES, num=boxes, softmax=1)


@dataclass
class YoloHeads:
    """What the [yolo] heads of one network share."""

    net: Net
    anchors: Sequence[int]
    options: dict[str, Value] = field(default_factory=dict)
    classes: int = COCO_CLASSES

    def add(self, filters: int, mask: Sequence[int], **options: Value) -> None:
        self.net.conv(filters, 3)
        self.net.linear(len(mask) * (5 + self.classes))
        count = len(self.anchors) // 2
        self.net.add("yolo", mask=mask, anchors=self.anchors, classes=self.classes, num=count, **options | self.options)


# Networks


def darknet19() -> Net:
    net = Net(224, 224)
    darknet19_backbone(net)
    net.linear(IMAGENET_CLASSES)
    net.add("avgpool")
    net.add("softmax")
    net.add("cost")
    return net


def darknet53() -> Net:
    net = Net(256, 256)
    darknet53_backbone(net)
    net.add("avgpool")
    net.linear(IMAGENET_CLASSES)
    net.add("softmax")
    return net


def yolov1() -> Net:
    net = Net(448, 448)
    net.conv(64, 7, stride=2)
    net.maxpool()
    net.conv(192, 3)
    for bottlenecks in ((128, 256), (256, 256, 256, 256, 512), (512, 512)):
        net.maxpool()
        for narrow in bottlenecks:
            alternate(net, narrow, 2)
    for stride in (1, 2, 1, 1):
        net.conv(1024, 3, stride)
    net.add("local", filters=256, size=3, stride=1, pad=1, activation="leaky")
    net.add("dropout")
    detection_head(net, boxes=3)
    return net


def yolov1_tiny() -> Net:
    net = Net(448, 448)
    tiny_backbone(net, last_pool_stride=2)
    net.conv(256, 3)
    detection_head(net, boxes=2)
    return net


def yolov2() -> Net:
    net = Net(416, 416)
    *_, stride16, _ = darknet19_backbone(net)
    net.conv(1024, 3)
    coarse = net.conv(1024, 3)
    net.route(stride16)
    net.conv(64, 1)
    net.route(net.add("reorg", stride=2), coarse)
    region_head(net, 1024)
    return net


def yolov2_tiny() -> Net:
    net = Net(416, 416)
    tiny_backbone(net, last_pool_stride=1)
    region_head(net, 512)
    return net


def yolov3(size: int = 416, with_spp: bool = False) -> Net:
    net = Net(size, size)
    heads = YoloHeads(net, V3_ANCHORS)
    *_, stride8, stride16, _ = darknet53_backbone(net)
    if with_spp:
        alternate(net, 512, 3)
        spp(net)
    neck = alternate(net, 512, 3 if with_spp else 5)
    heads.add(1024, mask=(6, 7, 8))
    for stage, filters, mask in ((stride16, 256, (3, 4, 5)), (stride8, 128, (0, 1, 2))):
        top_down(net, neck, stage, filters)
        neck = alternate(net, filters, 5)
        heads.add(2 * filters, mask)
    return net


def tiny_neck(heads: YoloHeads, stride16: int) -> None:
    neck = heads.net.conv(256, 1)
    heads.add(512, mask=(3, 4, 5))
    top_down(heads.net, neck, stride16, 128)
    # Upstream's yolov3-tiny.cfg says 0,1,2, but its published weights were trained with these.
    heads.add(256, mask=(1, 2, 3))


def yolov3_tiny() -> Net:
    net = Net(416, 416)
    *_, stride16, _, _ = tiny_backbone(net, last_pool_stride=1)
    tiny_neck(YoloHeads(net, TINY_ANCHORS), stride16)
    return net


def yolov4() -> Net:
    net = Net(608, 608, activation="mish")
    heads = YoloHeads(net, V4_ANCHORS, DIOU_NMS)
    *_, stride8, stride16, _ = csp_darknet53_backbone(net)
    net.activation = "leaky"
    alternate(net, 512, 3)
    spp(net)

    # The path aggregation network: down to the finest grid, then up again with a head on each.
    necks = [alternate(net, 512, 3)]
    for stage, filters in ((stride16, 256), (stride8, 128)):
        net.conv(filters, 1)
        enlarged = net.upsample()
        net.route(stage)
        net.route(net.conv(filters, 1), enlarged)
        necks.append(alternate(net, filters, 5))
    neck = necks.pop()
    heads.add(256, mask=(0, 1, 2), scale_x_y=1.2)
    for filters, mask, scale in ((256, (3, 4, 5), 1.1), (512, (6, 7, 8), 1.05)):
        net.route(neck)
        net.route(net.conv(filters, 3, stride=2), necks.pop())
        neck = alternate(net, filters, 5)
        heads.add(2 * filters, mask, scale_x_y=scale)
    return net


def yolov4_tiny() -> Net:
    net = Net(416, 416)
    net.conv(32, 3, stride=2)
    net.conv(64, 3, stride=2)
    *_, stride16 = [tiny_csp_stage(net, filters) for filters in (64, 128, 256)]
    net.conv(512, 3)
    tiny_neck(YoloHeads(net, TINY_ANCHORS, {"scale_x_y": 1.05} | DIOU_NMS), stride16)
    return net


def digits() -> Net:
    """The sample: YOLOv4's parts at a size that trains on a CPU."""
    net = Net(384, 288, activation="mish")
    heads = YoloHeads(net, DIGIT_ANCHORS, {"scale_x_y": 2.0} | DIOU_NMS, classes=10)
    net.conv(16, 3, stride=2)
    net.conv(32, 3, stride=2)
    stride8 = csp_stage(net, 64, blocks=1, branch=32)
    csp_stage(net, 96, blocks=1, branch=48)
    net.conv(32, 1)
    spp(net)
    net.conv(64, 1)
    neck = sam(net, 64)
    heads.add(64, mask=(2, 3))
    top_down(net, neck, stride8, 32)
    net.conv(48, 1)
    sam(net, 48)
    heads.add(64, mask=(0, 1))
    return net


NETWORKS: dict[str, Callable[[], Net]] = {
    "darknet19": darknet19,
    "darknet53": darknet53,
    "digits": digits,
    "yolov1": yolov1,
    "yolov1-tiny": yolov1_tiny,
    "yolov2": yolov2,
    "yolov2-tiny": yolov2_tiny,
    "yolov3": yolov3,
    "yolov3-spp": lambda: yolov3(608, with_spp=True),
    "yolov3-tiny": yolov3_tiny,
    "yolov4": yolov4,
    "yolov4-tiny": yolov4_tiny,
}

if __name__ == "__main__":
    for name, describe in NETWORKS.items():
        Path(__file__).with_name(f"{name}.cfg").write_text(describe().text(), newline="\n")
