import io

import numpy as np
import pytest

from ctx_core.images import UnreadableImage, decode_image

tifffile = pytest.importorskip("tifffile")
pytest.importorskip("rawpy")
pytestmark = pytest.mark.filterwarnings("error")


def dng(preview, orientation=1, **options):
    """A sensor of 192 x 144 that saw red."""
    mosaic = np.tile(np.array([[40_000, 2000], [2000, 2000]], np.uint16), (72, 96))
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Maker"), (272, "s", 0, "One"), (274, "H", 1, orientation)]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    camera += [(50721, "2i", 9, (1, 1, 0, 1, 0, 1, 0, 1) * 2 + (1, 1)), (50728, "2I", 3, (1, 1) * 3)]  # neutral colours
    with tifffile.TiffWriter(file := io.BytesIO()) as tiff:
        if preview:
            tiff.write(np.asarray(preview), subfiletype=1, subifds=1, extratags=camera, metadata=None, **options)
        tiff.write(mosaic, photometric="cfa", extratags=sensor + ([] if preview else camera), metadata=None)
    return file.getvalue()


@pytest.mark.parametrize("options", [{}, {"compression": "jpeg"}])
@pytest.mark.parametrize(("orientation", "angle"), [(1, 0), (3, 180), (6, -90), (8, 90)])
def test_the_preview_is_upright(picture, error, options, orientation, angle):
    assert error(dng(picture, orientation, **options), picture.rotate(angle, expand=True)) < 3


def test_a_preview_that_the_camera_turned_is_not_turned_again(picture, error):
    portrait = picture.rotate(-90, expand=True)
    assert error(dng(portrait, 6, compression="jpeg"), portrait) < 3


def test_without_a_preview_the_sensor_is_developed():
    image = decode_image(io.BytesIO(dng(None, 6)))
    red, green, blue = image.getpixel((30, 30))
    assert image.size == (72, 96) and red > 2 * max(green, blue)


@pytest.mark.parametrize("start", [b"FUJIFILMCCD-RAW ", b"\0\0\0\x18ftypcrx ", b"IIU\0"])
def test_an_unknown_camera_gives_its_largest_preview(picture, noise, save, error, start):
    data = start + bytes(200) + save(noise.resize((16, 12)), "JPEG") + save(picture, "JPEG") + noise.tobytes()
    assert error(data) < 3
    with pytest.raises(UnreadableImage, match="RAW"):
        error(data[:200])


def test_a_cameras_tiff_is_no_raw_file(picture, save, error):
    assert error(save(picture, "TIFF", tiffinfo={271: "NIKON", 272: "D90"})) == 0
