import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from bench import InputError
from bench.data.pixels.conversion import Conversion
from bench.data.pixels.images import converted, decode, describe, stated_conversion
from bench.data.tiling import Tiling
from bench.files import checksum

RNG = np.random.default_rng(0)
RGB = RNG.integers(256, size=(40, 56, 3), dtype=np.uint8)
PLANES = RGB.transpose(2, 0, 1)
GREY = RGB[..., [0, 0, 0]]
ALPHA = np.full((40, 56), 255, np.uint8)


def read(path, scale=None, bands=None):
    image = describe(path, conversion=Conversion.parse(scale, bands))
    if image.fault:
        raise InputError(image.fault)
    pixels = decode(image)
    assert pixels.shape == (image.height, image.width, 3)
    return pixels


def gdal_colours(*names):
    items = (f'<Item name="COLORINTERP" sample="{n}" role="colorinterp">{name}</Item>' for n, name in enumerate(names))
    return [(42112, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>")]


@pytest.mark.parametrize("storage", [{}, {"compression": "lzw", "tile": (16, 16)}, {"bigtiff": True, "byteorder": ">"}])
@pytest.mark.parametrize(
    ("values", "tags", "expected"),
    [
        (PLANES, {"planarconfig": "separate"}, RGB),
        (RGB, {"planarconfig": "contig"}, RGB),
        (np.dstack([RGB, ALPHA]), {"planarconfig": "contig", "extrasamples": [0, 0, 2]}, RGB),
        (
            np.dstack([RGB[..., ::-1], ALPHA]),
            {"planarconfig": "contig", "extratags": gdal_colours("Blue", "Green", "Red")},
            RGB,
        ),
        (PLANES, {"photometric": "rgb", "planarconfig": "separate"}, RGB),
        (np.dstack([RGB, PLANES[0]]), {"photometric": "rgb", "extrasamples": [0]}, RGB),
        (np.dstack([PLANES[0], ALPHA]), {"planarconfig": "contig", "extrasamples": [2]}, GREY),
        (255 - PLANES[0], {"photometric": "miniswhite"}, GREY),
        (
            PLANES[0],
            {"photometric": "palette", "colormap": np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))},
            GREY,
        ),
    ],
)
def test_a_tiff_gives_its_colours(tmp_path, values, tags, storage, expected):
    tifffile.imwrite(tmp_path / "a.tif", values, metadata=None, **{"photometric": "minisblack"} | tags | storage)
    assert (read(tmp_path / "a.tif") == expected).all()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "compression"), [("RGB", "jpeg"), ("L", "tiff_lzw"), ("P", "raw"), ("CMYK", "raw")])
def test_ordinary_tiffs_are_read_as_pillow_reads_them(tmp_path, mode, compression, orientation):
    path = tmp_path / "a.tif"
    PIL.Image.fromarray(RGB).convert(mode).save(path, compression=compression, tiffinfo={274: orientation})
    with path.open("rb") as file:
        assert (read(path) == np.asarray(PIL.Image.open(file).convert("RGB"))).all()
    assert describe(path).checksum == checksum(path)


def test_planes_that_were_read_as_grey_get_another_checksum(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, photometric="minisblack", planarconfig="separate")
    image = describe(tmp_path / "a.tif")
    assert image.checksum != checksum(image.path) and stated_conversion([image]) is None


def test_colour_planes_that_are_each_a_jpeg(tmp_path):
    flat = np.broadcast_to(np.uint8([200, 100, 50])[:, None, None], (3, 32, 32))
    tifffile.imwrite(tmp_path / "a.tif", flat, photometric="rgb", planarconfig="separate", compression="jpeg")
    assert (read(tmp_path / "a.tif") == [200, 100, 50]).all()


def test_overviews_are_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB, metadata=None)
        file.write(RGB[::2, ::2], metadata=None, subfiletype=1)
        file.write(ALPHA > 0, metadata=None, subfiletype=4, photometric="mask")
    assert (read(tmp_path / "a.tif") == RGB).all()


@pytest.mark.parametrize("layout", ["planes", "pixels", "pages", "rows"])
def test_many_bands_are_named_and_then_chosen(tmp_path, layout):
    bands = np.concatenate([PLANES[::-1], PLANES[:2]]).astype(np.uint16) * 8
    values = bands if layout in ("planes", "pages") else bands.transpose(1, 2, 0)
    planar = {"planes": "separate", "pixels": "contig"}.get(layout)
    tifffile.imwrite(path := tmp_path / "a.tif", values, photometric="minisblack", planarconfig=planar)
    with pytest.raises(InputError, match=r"a.tif: 16 bits a channel and 5 bands.*--scale LOW:HIGH --bands R,G,B"):
        read(path)
    with pytest.raises(InputError, match="there is no band 6"):
        read(path, "0:2040", [6])
    assert (read(path, "0:2040", [3, 2, 1]) == RGB).all()
    assert (read(path, "0:2040", [4]) == GREY).all()


def test_a_stack_of_colour_pictures_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([RGB, RGB]), metadata=None)
    with pytest.raises(InputError, match=r"a.tif.*a stack of pictures"):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize(("tag", "value"), [("SamplesPerPixel", 1), ("ImageWidth", 0), ("ImageLength", 80)])
def test_tags_that_contradict_the_pixels_are_named(tmp_path, tag, value):
    tifffile.imwrite(tmp_path / "a.tif", RGB, metadata=None, rowsperstrip=8)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as file:
        file.pages[0].tags[tag].overwrite(value)
    with pytest.raises(InputError, match=r"a.tif: "):
        read(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("picture", [PLANES[0], RGB])
def test_sixteen_bits_are_scaled_as_stated(tmp_path, suffix, picture):
    deep = 7000 + 4 * picture.astype(np.uint16)
    cv2.imwrite(path := tmp_path / f"a{suffix}", deep[..., ::-1] if deep.ndim == 3 else deep)
    assert (read(path, "7000:8020") == np.atleast_3d(picture)).all()
    assert (read(path, "7400:7655") == np.atleast_3d(deep).astype(int).clip(7400, 7655) - 7400).all()
    checksums = {describe(path, conversion=Conversion.parse(scale)).checksum for scale in ("0:1", "0:2", "0%:2%")}
    assert len(checksums) == 3


def test_percentiles_are_the_scenes_and_leave_out_missing_values(tmp_path):
    celsius = np.tile(np.linspace(-10, 41, 256, dtype=np.float32), (64, 1))
    celsius[:8], celsius[8:16] = -9999, np.nan
    tifffile.imwrite(tmp_path / "a.tif", celsius, extratags=[(42113, "s", 0, "-9999")])
    tiles = converted(Tiling(64, 0).tiles(describe(tmp_path / "a.tif")), Conversion.parse("0%:100%"))
    picture = np.hstack([decode(tile) for tile in tiles])[..., 0]
    assert not picture[:16].any() and (picture[16:] == np.arange(256)).all()


def test_a_conversion_leaves_ordinary_images_and_earlier_choices_alone(tmp_path):
    cv2.imwrite(tmp_path / "plain.png", RGB)
    cv2.imwrite(tmp_path / "deep.png", PLANES[0].astype(np.uint16))
    plain, deep = (describe(tmp_path / name) for name in ("plain.png", "deep.png"))
    once = converted([plain, deep], Conversion.parse("0:255", [3, 2, 1]))
    assert once[0] == plain and once[1].fault is None
    assert converted(once, Conversion.parse("0:9")) == once
    assert stated_conversion(once).to_json() == {"scale": "0:255"}


@pytest.mark.parametrize("scale", ["4095", "9:1", "0:inf", "nan:1", "1%:200", "0%:101%", "a:b", "1:2:3", ""])
def test_scales_that_mean_nothing_are_refused(scale):
    with pytest.raises(InputError, match="two rising values"):
        Conversion.parse(scale)


def test_an_orientation_outside_exif_turns_neither_size_nor_pixels(tmp_path):
    PIL.Image.fromarray(RGB).save(tmp_path / "a.jpg", xmp=b'<x tiff:Orientation="6"/>')
    assert read(tmp_path / "a.jpg").shape == RGB.shape


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@given(share=st.floats(0, 0.98))
def test_a_file_that_is_cut_short_is_named(tmp_path_factory, name, share):
    path = tmp_path_factory.getbasetemp() / f"cut-{name}"
    tifffile.imwrite(path, RGB.astype(np.uint16)) if name == "a.tif" else cv2.imwrite(path, RGB.astype(np.uint16))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read(path, "0:255")


@pytest.mark.parametrize("no_data", ["", "None", "0 0 0", "-1.#INF", "-3,4e+38"])
def test_an_odd_no_data_tag_does_not_make_a_tiff_unreadable(tmp_path, no_data):
    tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=[(42113, "s", 0, no_data)])
    assert np.array_equal(read(tmp_path / "a.tif"), RGB)


def test_a_batch_of_one_picture_is_that_picture(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB[None])
    assert np.array_equal(read(tmp_path / "a.tif"), RGB)
