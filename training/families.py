"""Every model family, by the name that `--model.family` takes."""

from training.mini import cartoon
from training.mini.photo import policy as photo
from training.policies import Family, flux, flux2_klein, z_image

FAMILIES: dict[str, Family] = {
    "flux": flux.FAMILY,
    "z-image": z_image.FAMILY,
    "flux2-klein": flux2_klein.FAMILY,
    "mini": cartoon.GROUPS,
    "mini-narrative": cartoon.SCENES,
    "mini-photo": photo.FAMILY,
}
