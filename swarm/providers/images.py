"""Making an image one that the API takes. Pillow is loaded only when there is one."""

import base64
import io
import threading
import warnings

from PIL import Image, ImageOps

from swarm.providers.base import Block, image_block
from swarm_teamfiles.errors import SwarmError

MAX_SIDE = 2000  # the API's limit once a request has more than 20 images
MAX_BYTES = 3_750_000  # 5 MB once encoded
MAX_PIXELS = 100_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_one_at_a_time = threading.Lock()  # a large one takes hundreds of megabytes


def fit_image(data: bytes) -> tuple[Block, str]:
    """The image, unchanged if it can be, and a sentence on what was done to it."""
    try:
        with _one_at_a_time, warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise SwarmError(f"The image has {width} by {height} pixels, over the limit of 100 million.")
            if max(width, height) <= MAX_SIDE and len(data) <= MAX_BYTES and image.format in _FORMATS:
                image.load()  # which fails if it is damaged
                return _block(str(image.format), data), ""
            is_deep = image.mode.startswith("I")  # 16 bits of grey, which a conversion would clip to white
            small = image.point(lambda value: value / 256).convert("L") if is_deep else image
            small.thumbnail((MAX_SIDE, MAX_SIDE))
            small = ImageOps.exif_transpose(small)
            note = f"It is shown at {small.width} by {small.height} pixels, scaled from {width} by {height}."
            return _encoded(small, lossless=image.format != "JPEG"), note
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SwarmError(f"The image is damaged, or of a kind that cannot be shown ({type(error).__name__}).") from None


def _encoded(image: Image.Image, *, lossless: bool) -> Block:
    if lossless:
        image.convert("RGBA").save(as_png := io.BytesIO(), "PNG", compress_level=3)
        if as_png.tell() <= MAX_BYTES:
            return _block("PNG", as_png.getvalue())
    image.convert("RGB").save(as_jpeg := io.BytesIO(), "JPEG", quality=80)
    return _block("JPEG", as_jpeg.getvalue())


def _block(format: str, data: bytes) -> Block:
    return image_block(f"image/{format.lower()}", base64.b64encode(data).decode())
