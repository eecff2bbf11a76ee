"""Writes labels as other tools do, with no code of the product's."""

import io
import json
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

import PIL.Image

WIDTH, HEIGHT = 80, 40


class Box(NamedTuple):
    name: str
    left: float
    top: float
    right: float
    bottom: float


CAR = Box("car", 36, 16, 44, 24)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def picture(path, shade=0):
    content = io.BytesIO()
    PIL.Image.new("L", (WIDTH, HEIGHT), shade).save(content, "PNG")
    return put(path, content.getvalue())


def corners(box):
    return [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]


def yolo(boxes, classes):
    return "".join(
        f"{classes.index(box.name)} {(box.left + box.right) / 2 / WIDTH} {(box.top + box.bottom) / 2 / HEIGHT} "
        f"{(box.right - box.left) / WIDTH} {(box.bottom - box.top) / HEIGHT}\n"
        for box in boxes
    )


def yolo_polygons(boxes, classes):
    return "".join(
        f"{classes.index(box.name)} {' '.join(f'{x / WIDTH} {y / HEIGHT}' for x, y in corners(box))}\n" for box in boxes
    )


def voc(boxes, _=None):
    objects = "".join(
        f"<object><name>{escape(box.name)}</name>\n<bndbox><xmin>{box.left}</xmin><ymin>{box.top}</ymin>"
        f"<xmax>{box.right}</xmax><ymax>{box.bottom}</ymax></bndbox></object>\n"
        for box in boxes
    )
    return f"<annotation>\n<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>\n{objects}</annotation>\n"


def dota(boxes, _=None):
    lines = (f"{' '.join(f'{x} {y}' for x, y in corners(box))} {box.name} 0\n" for box in boxes)
    return "imagesource:GoogleEarth\ngsd:null\n" + "".join(lines)


def visdrone(boxes, _=None):
    numbers = {"car": 4, "van": 5, "bus": 9}
    return "".join(
        f"{box.left},{box.top},{box.right - box.left},{box.bottom - box.top},1,{numbers[box.name]},0,0\n"
        for box in boxes
    )


def labelme(boxes, _=None):
    shapes = [{"label": box.name, "points": corners(box)[2::-2], "shape_type": "rectangle"} for box in boxes]
    return json.dumps({"version": "5.5.0", "shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT}, indent=1)


def coco(boxes_by_file, classes):
    images = [{"id": n, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(boxes_by_file)]
    annotations = [
        {
            "image_id": n,
            "category_id": classes.index(box.name) + 1,
            "bbox": [box.left, box.top, box.right - box.left, box.bottom - box.top],
        }
        for n, boxes in enumerate(boxes_by_file.values())
        for box in boxes
    ]
    categories = [{"id": n, "name": name} for n, name in enumerate(classes, start=1)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations}, indent=1)


def cvat(boxes_by_file, classes, subsets=None):
    lines = ["<annotations><version>1.1</version><meta><task><labels>"]
    lines += [f"<label><name>{escape(name)}</name></label>" for name in classes]
    lines.append("</labels></task></meta>")
    for name, boxes in boxes_by_file.items():
        subset = f' subset="{subsets[name]}"' if subsets else ""
        lines.append(f'<image name={quoteattr(name)} width="{WIDTH}" height="{HEIGHT}"{subset}>')
        lines += [
            f'<box label={quoteattr(box.name)} xtl="{box.left}" ytl="{box.top}" xbr="{box.right}" ybr="{box.bottom}"/>'
            for box in boxes
        ]
        lines.append("</image>")
    return "\n".join([*lines, "</annotations>"])


def content_of(dataset):
    """Each image's split and path, with its boxes."""
    found = []
    for image, own in zip(dataset.images, dataset.boxes.by_image(len(dataset.images)), strict=True):
        rows = zip(own.label.tolist(), own.xywh.tolist(), strict=True)
        boxes = [
            Box(dataset.classes[label], *(round(value, 6) for value in (x, y, x + w, y + h)))
            for label, (x, y, w, h) in rows
        ]
        found.append((image.split, image.path, boxes))
    return sorted(found)
