"""A policy is an image model as the trainer sees it. Each family has one file, which ends with its `FAMILY`."""

from .base import Condition, Family, ModelSkeleton, Policy

__all__ = ["Condition", "Family", "ModelSkeleton", "Policy"]
