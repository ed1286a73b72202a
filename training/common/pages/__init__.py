"""Self-contained HTML pages: one stylesheet, and images held in the page itself."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

_TEMPLATES = Environment(
    loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)


def render(template: str, **values: object) -> str:
    """Fill a file of templates/. Values are escaped, and one that is missing is an error."""
    return _TEMPLATES.get_template(template).render(values)


def data_uri(image: Image.Image, longest_side: int, kind: str = "jpeg") -> str:
    """The image as the `src` of an <img>, shrunk if it is larger than `longest_side`."""
    small = image.convert("RGB")
    small.thumbnail((longest_side, longest_side), Image.Resampling.LANCZOS)
    encoded = io.BytesIO()
    small.save(encoded, kind, quality=85)
    return f"data:image/{kind};base64," + base64.b64encode(encoded.getvalue()).decode("ascii")
