"""The commands that take a finished run out of the workspace, or remove one."""

from pathlib import Path
from typing import Annotated

from typer import Option

import bench
from bench.cli import options
from bench.cli.models import RunName
from bench.cli.options import HERE


def export(
    run: RunName,
    out: Annotated[Path, Option(metavar="FILE", help="A new file, such as model.onnx.")],
    image_size: Annotated[
        str | None, Option(metavar="WxH", help="Of your images, such as 1920x1080. By default, they are square.")
    ] = None,
    no_nms: Annotated[bool, Option("--no-nms", help="Output the boxes and scores of all candidates.")] = False,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="confidence, nms_iou, max_detections or size.")
    ] = None,
    workspace: options.Workspace = HERE,
) -> None:
    """Write a trained YOLO as ONNX, with decoding and NMS inside."""
    print(bench.export_model(run, out, image_size, options.parsed(settings), not no_nms, workspace))


def clean(
    delete: Annotated[bool, Option("--delete", help="Delete them. Without it, they are only listed.")] = False,
    workspace: options.Workspace = HERE,
) -> None:
    """List the cache and the stale runs, or delete them."""
    found = bench.clean(delete, workspace)
    if not found:
        print("There is nothing to delete.")
        return
    for each in found:
        print(f"{each.bytes / 1e6:10,.1f} MB  {each.path}  ({each.about})")
    total = f"{sum(each.bytes for each in found) / 1e6:,.1f} MB"
    if delete:
        print(f"Deleted {total}.")
    else:
        print(f"'bench clean --delete' frees {total}. A stale run's weights still predict, and cannot be brought back.")
