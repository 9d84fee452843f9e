"""Pictures for tests, and finding them again in a request."""

import base64
import io
import json
import re

from PIL import Image


def picture(colour, size=32, kind="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (size, size), colour).save(file, kind)
    return file.getvalue()


def data_url(content, media_type="image/png"):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def pictures_in(call):
    """The bytes of each PNG or JPEG in a request, in order, whatever its format."""
    return [base64.b64decode(data) for data in re.findall(r"(?:iVBORw0KGgo|/9j/)[\w+/=]+", json.dumps(call.body))]
