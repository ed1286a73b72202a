"""Human preference scores: HPSv3, which is DisCo's quality reward, and HPSv2.1, which the paper evaluates with."""

from .load import load_quality
from .models import MODELS, QualityName, QualityScorer
from .sources import check_quality, fetch_quality, weights_id

__all__ = ["MODELS", "QualityName", "QualityScorer", "check_quality", "fetch_quality", "load_quality", "weights_id"]
