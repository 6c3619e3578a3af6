"""The steps before an image is rendered, which import no renderer."""

import threading
from collections.abc import Iterable
from pathlib import Path

from meshkernels.io.atomic import check_output, check_suffix
from meshkernels.viz import display


def check_image_path(path: Path, inputs: Iterable[Path | None]) -> None:
    """Raise the errors that rendering to `path` would raise."""
    check_suffix(path, (".png", ".jpg", ".jpeg"), "an image's")
    check_output(path, inputs)


def prepare_image(path: Path, inputs: Iterable[Path | None]) -> None:
    """Check `path`, and detect the renderer in the background while the caller computes."""
    check_image_path(path, inputs)
    threading.Thread(target=display.detect_renderer, daemon=True).start()
